"""Every action and size that was advised within the retention, so that one can ask why, long afterwards."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from threading import Lock
from typing import Any

from loadsel.balance.plan import Size
from loadsel.snapshot import Snapshot
from loadsel.times import DAY, HOUR, format_time
from loadsel_daemon.state.folder import Folder, log

RESTATE_AFTER = HOUR  # a size that stands is logged again, with its latest figures
MAX_ANSWER = 2000
MAX_ON_DISK, MAX_IN_MEMORY = 2_000_000, 50_000
_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS decisions (id TEXT UNIQUE, pool TEXT, is_size INT, time INT, body TEXT);
    CREATE INDEX IF NOT EXISTS by_time ON decisions (time);
    CREATE INDEX IF NOT EXISTS by_pool ON decisions (pool, time);
"""

Decision = dict[str, Any]


class DecisionLog:
    """A SQLite table in the state folder, or in memory if there is none. Any thread may use it."""

    def __init__(self, folder: Folder | None) -> None:
        self._lock, self._is_failing = Lock(), False
        self._most = MAX_ON_DISK if folder else MAX_IN_MEMORY
        self._logged_actions: set[str] = set()
        self._logged_sizes: dict[str, tuple[int, Size]] = {}
        path = str(folder.path / "decisions.db") if folder else ":memory:"
        if folder:
            with folder.reading(folder.path / "decisions.db"), closing(sqlite3.connect(path)) as trial:
                _check(trial)
        self._database = sqlite3.connect(path, check_same_thread=False)
        self._has_table = False

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def record(self, snapshot: Snapshot) -> None:
        """A failure is logged, and never keeps advice from being served."""
        standing = (action for plan in snapshot.plans for action in plan.actions)
        actions = {action.id: action for action in (*standing, *snapshot.decisions)}
        new = (action for name, action in actions.items() if name not in self._logged_actions)
        rows: list[tuple[object, ...]] = [(a.id, a.pool, 0, a.issued, json.dumps(a.to_dict())) for a in new]
        now, sizes = snapshot.time, dict(self._changed_sizes(snapshot))
        for pool, size in sizes.items():
            body = {"pool": pool, "kind": "size", "amount": size.servers, "issued": format_time(now)}
            rows.append((None, pool, 1, now, json.dumps(body | size.reason.to_dict())))
        try:
            self._write(rows, now - snapshot.settings.retention)
        except sqlite3.Error as error:
            if not self._is_failing:
                log.error("state: cannot store decisions (%s); check the disk of --state", error)
            self._is_failing = True
            return
        self._is_failing, self._logged_actions = False, set(actions)
        logged = self._logged_sizes | {pool: (now, size) for pool, size in sizes.items()}
        self._logged_sizes = {pool: logged[pool] for pool in logged.keys() & snapshot.plan_of.keys()}

    def between(self, pool: str | None, since: int, until: int) -> list[Decision]:
        """The latest decisions of that time, oldest first."""
        query = f"SELECT body FROM decisions WHERE {_within(pool)} ORDER BY time DESC, rowid DESC LIMIT :most"
        return self._read(query, pool=pool, since=since, until=until, most=MAX_ANSWER)[::-1]

    def sizes_at(self, pool: str | None, time: int) -> list[Decision]:
        """The size that each pool had then."""
        query = f"SELECT body, max(time) FROM decisions WHERE {_within(pool)} AND is_size GROUP BY pool"
        return self._read(query, pool=pool, since=time - 2 * RESTATE_AFTER, until=time)

    def latest(self, pool: str, server: str | None, since: int, most: int) -> list[Decision]:
        """Newest first: a pool's changes of size, then its drains and moves; or those that name a server."""
        changes = """SELECT body FROM (
                         SELECT body, time, rowid, json_extract(body, '$.amount') AS size,
                                lag(json_extract(body, '$.amount')) OVER (ORDER BY time, rowid) AS before
                         FROM decisions WHERE pool = :pool AND is_size = 1 AND time >= :since)
                     WHERE size IS NOT before ORDER BY time DESC, rowid DESC LIMIT :most"""
        actions = """SELECT body FROM decisions WHERE pool = :pool AND is_size = 0 AND time >= :since
                     AND ifnull(:server, json_extract(body, '$.server'))
                         IN (json_extract(body, '$.server'), json_extract(body, '$.destination'))
                     ORDER BY time DESC, rowid DESC LIMIT :most"""
        read = partial(self._read, pool=pool, server=server, since=since, most=most)
        return [*(read(changes) if server is None else ()), *read(actions)]

    def _changed_sizes(self, snapshot: Snapshot) -> Iterator[tuple[str, Size]]:
        for pool, size in ((plan.pool, plan.size) for plan in snapshot.plans if plan.size):
            time, last = self._logged_sizes.get(pool, (0, size))
            wait = RESTATE_AFTER if last.reason.rule == size.reason.rule else snapshot.settings.step
            if last.servers != size.servers or not 0 <= snapshot.time - time < min(wait, RESTATE_AFTER):
                yield pool, size

    def _write(self, rows: list[tuple[object, ...]], expired: int) -> None:
        with self._lock, self._database as database:
            if not self._has_table:
                database.executescript(_SCHEMA)
                self._has_table = True
            database.executemany("INSERT OR IGNORE INTO decisions VALUES (?, ?, ?, ?, ?)", rows)
            # A day at a time, so that a clock that jumps ahead cannot wipe the log.
            database.execute("DELETE FROM decisions WHERE time BETWEEN ? AND ?", (expired - DAY, expired))
            oldest = "(SELECT max(rowid) FROM decisions) - ?"
            database.execute(f"DELETE FROM decisions WHERE rowid <= {oldest}", (self._most,))

    def _read(self, query: str, **values: object) -> list[Decision]:
        with self._lock:
            rows = self._database.execute(query, values).fetchall() if self._has_table else []
        return [json.loads(row[0]) for row in rows]


def _within(pool: str | None) -> str:
    """A condition that an index can serve, since the log cannot be written while it is read."""
    return "time BETWEEN :since AND :until" + ("" if pool is None else " AND pool = :pool")


def _check(database: sqlite3.Connection) -> None:
    """Raises if the file is damaged. A disk that is full or read-only is not damage."""
    with suppress(sqlite3.OperationalError):
        database.execute("SELECT count(*) FROM sqlite_master")

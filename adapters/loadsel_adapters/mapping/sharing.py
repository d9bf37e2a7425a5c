"""Signals that belong to more than one server: a proxy's go to pools, and a machine's to its servers."""

from loadsel.arrays import Ints
from loadsel.settings import DEFAULT_POOL
from loadsel_adapters.mapping.catalog import Catalog
from loadsel_adapters.mapping.lookup import NONE
from loadsel_adapters.mapping.routing import LOAD, PROXY


class Audience:
    """The pools and servers whose load any source has reported lately."""

    def __init__(self) -> None:
        self._pools: dict[str, int] = {}
        self._hosts: dict[str, dict[str, int]] = {}

    def hear(self, catalog: Catalog, rows: Ints, now: int) -> None:
        rows = rows[catalog["role"][rows] == LOAD]
        for pool in set(catalog["pool"][rows].tolist()):
            self._pools[DEFAULT_POOL if pool == NONE else catalog.names[pool]] = now
        for row in set(rows[catalog["host"][rows] != NONE].tolist()):
            host, server = (catalog.names[catalog[column][row]] for column in ("host", "server"))
            self._hosts.setdefault(host, {})[server] = now

    def expire(self, before: int) -> None:
        self._pools = _since(self._pools, before)
        self._hosts = {host: left for host, all_ in self._hosts.items() if (left := _since(all_, before))}

    def of(self, catalog: Catalog, row: int) -> list[tuple[int, int, int]]:
        """The codes of server, pool and zone under which to file a shared series."""
        server, pool, host = (int(catalog[column][row]) for column in ("server", "pool", "host"))
        if catalog["role"][row] == PROXY:
            has_own = pool != NONE and catalog.names[pool] in self._pools
            # As zones, several proxies are averaged and do not overwrite each other.
            return [(NONE, each, server) for each in ([pool] if has_own else map(catalog.code, self._pools))]
        guests = self._hosts.get(catalog.names[host], {}) if host != NONE else {}
        if not guests or catalog.names[server] in guests:
            return [(server, pool, NONE)]
        return [(catalog.code(guest), NONE, NONE) for guest in guests]


def _since(heard: dict[str, int], before: int) -> dict[str, int]:
    return {name: time for name, time in heard.items() if time >= before}

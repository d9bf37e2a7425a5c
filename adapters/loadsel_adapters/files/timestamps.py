"""Times as files give them: Unix numbers of any unit, or text with or without an offset."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from loadsel.arrays import Ints, Mask, run_starts
from loadsel.errors import InputError
from loadsel.times import DAY, HOUR, MINUTE, SECOND, format_time, step_of
from loadsel_adapters.files import names
from loadsel_adapters.files.settings import DateOrder
from loadsel_adapters.files.text import cell_error, is_text

_NUMERIC_DATE = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2\d{2,4}\b")
_COMPACT_DATE = r"^20\d\d(0[1-9]|1[0-2])[0-3]\d(\d{4}|\d{6})?$"
_CLOCK = (
    r"^(?P<hour>(?:[^:]*[ T])?\d\d?):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?"
    r"(?P<rest>$|[^\d:.,].*)"
)
_DATE = re.compile(
    r"\s*((19|20)\d\d([-/.])\d\d?\3\d\d?(?![.\d])|\d\d?([-/.])\d\d?\4(20\d\d\b|\d\d,? \d\d?:)"
    r"|(\w{3,9},? )?(\d\d? [A-Z][a-z]{2,8}|[A-Z][a-z]{2,8} \d\d?),? 20\d\d\b)"
)
_TIME_OF_DAY = re.compile(r"(?i)\s*[0-2]?\d:[0-5]\d(:[0-5]\d(\.\d+)?)? ?([AP]M)?\s*")
_UNIX_TIME = re.compile(r"\s*[12]\d{9}(\d{3}){0,3}(\.\d*)?\s*")
_TIME_HINT = re.compile(
    r"(?i:time|date|stamp|epoch|clock|^(t|x|at|dt|when|index|labels|column \d+)$)|(_a|[a-z]A)t$"
)
_PERFMON = re.compile(r"\(PDH-[CT]SV [\d.]+\).*\((-?\d{1,3})\)")  # ends with the minutes behind UTC
_OFFSET = re.compile(r"(?i)(?<![a-z])(?:UTC|GMT) ?(?:([-+])(\d\d?):?(\d\d)?)?[)\]]?$")
_NOT_A_TIME = "is not a time; correct it as in 2026-03-01T18:00:00Z, or remove the row if it is not data"
_SPREADSHEET_EPOCH = 25_569  # 1970-01-01, in days
_JULIAN_EPOCH = 2_440_587.5  # as SQLite counts them
_LAST_TIME = 1 << 42  # in 2109


class Stamps(NamedTuple):
    time: Ints
    is_local: Mask  # the file gave no offset, so this is a local time


def looks_like_time(cell: Any) -> bool:
    """Whether a cell is a date, or a number as large as the Unix times of our day."""
    text = cell if isinstance(cell, str) else f"{cell:.0f}" if isinstance(cell, float) else None
    if type(cell) is int:
        text = str(cell) if abs(cell) < 1 << 64 else None
    return bool(text and (_UNIX_TIME.fullmatch(text) or _DATE.match(text)))


def is_time_of_day(cell: Any) -> bool:
    return isinstance(cell, str) and bool(_TIME_OF_DAY.fullmatch(cell))


def find_time(row: Mapping[str, Any]) -> str | None:
    """The column of times, by its name or else by a cell. A count of bytes is as large as a Unix time."""
    if usual := names.find(row, names.TIME):
        return usual
    timed = [name for name, cell in row.items() if looks_like_time(cell)]
    likely = (n for n in timed if _TIME_HINT.search(n) or _DATE.match(str(row[n])) or n == next(iter(row)))
    return next((name for name in likely if len(timed) == 1 or not names.is_measure(name)), None)


def stamps_under(header: str, column: pa.ChunkedArray, order: DateOrder | None, has_zone: bool) -> Stamps:
    """As `stamps_in`, with the offset in a header such as `Time (UTC+1)`, unless the user gave a zone."""
    perfmon, stated = _PERFMON.fullmatch(header), _OFFSET.search(header)
    stamps = stamps_in(header, column, order or ("month-first" if perfmon else None))
    if perfmon and not has_zone:
        ahead = -int(perfmon[1])
    elif stated and not has_zone:
        ahead = (60 * int(stated[2] or 0) + int(stated[3] or 0)) * (-1 if stated[1] == "-" else 1)
    else:
        return stamps
    return _all(stamps.time - stamps.is_local * ahead * MINUTE, is_local=False)


def stamps_in(name: str, column: pa.ChunkedArray, order: DateOrder | None) -> Stamps:
    if column.null_count:
        raise cell_error(name, column, None, _NOT_A_TIME)
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return _all(_milliseconds(column), is_local=False)
    if re.match(_COMPACT_DATE, str(column[0].as_py())):
        return _from_text(name, column.cast(pa.string()), order)
    if is_text(column):
        column = column.cast(pa.string())
        for kind in (pa.float64(), pa.timestamp("ns", "UTC"), pa.timestamp("ns")):
            try:
                column[:1].cast(kind)  # a cast that fails on every row is slow
                read = column.cast(kind)
            except pa.ArrowInvalid:
                continue
            return (
                _from_numbers(name, read) if kind == pa.float64() else _all(_milliseconds(read), not kind.tz)
            )
        return _from_text(name, column, order)
    return _from_numbers(name, column.cast(pa.float64(), safe=False))


def in_utc(name: str, stamps: Stamps, series: Ints, zone: str | None) -> Ints:
    """Place local times in `zone`, or in UTC without one. Row order settles an hour that came twice."""
    if not stamps.is_local.any():
        return stamps.time
    if zone is None:
        _refuse_repeated_hour(name, stamps, series)
        return stamps.time
    local = pa.array(stamps.time, pa.timestamp("ms"))
    early, late = (
        np.asarray(pc.assume_timezone(local, zone, ambiguous=which, nonexistent=which).cast(pa.int64()))
        for which in ("earliest", "latest")
    )
    if (skipped := stamps.is_local & (late - early == 1)).any():
        shown = format_time(int(stamps.time[skipped][0]))[:-1]
        raise InputError(
            f"{name}: clocks in {zone} skipped {shown}; give the file's zone with --file-timezone"
        )
    times = np.where(stamps.is_local, early, stamps.time)
    twice = np.flatnonzero(stamps.is_local & (early != late))
    twice = twice[::-1] if _is_descending(stamps.time, series) else twice
    twice = twice[np.lexsort((early[twice] // (30 * DAY), series[twice]))]
    for rows in np.split(twice, run_starts(series[twice], early[twice] // (30 * DAY)))[1:]:
        second = rows[_second_pass(stamps.time[rows])]
        times[second] = late[second]
    return times


def _second_pass(shown: Ints) -> Mask:
    gaps = np.diff(shown, prepend=shown[0] - 1)
    return np.cumsum(gaps < 0) > 0 if (gaps < 0).any() else gaps == 0  # a sorted file has them in pairs


def _is_descending(times: Ints, series: Ints) -> bool:
    order = np.argsort(series, kind="stable")
    return bool(np.sign(np.diff(times[order]))[np.diff(series[order]) == 0].sum() < 0)


def _refuse_repeated_hour(name: str, stamps: Stamps, series: Ints) -> None:
    """Clocks go back early on a Sunday in April, October or November."""
    month = stamps.time.astype("datetime64[ms]").astype("datetime64[M]").astype(int) % 12 + 1
    since_sunday = (stamps.time - 3 * DAY) % (7 * DAY)
    rows = np.flatnonzero(stamps.is_local & (since_sunday < 4 * HOUR) & np.isin(month, (4, 10, 11)))
    rows = rows[np.argsort(series[rows], kind="stable")]
    gaps = np.diff(stamps.time[rows]) * (-1 if len(rows) and _is_descending(stamps.time, series) else 1)
    if (again := (np.diff(series[rows]) == 0) & (gaps <= 0) & (gaps > -HOUR)).any():
        shown = format_time(int(stamps.time[rows[1:][again][0]]))[:-1]
        raise InputError(
            f"{name}: the hour of {shown} comes twice, as when clocks go back; "
            "name the zone, as in --timezone Europe/Berlin"
        )


def _all(times: Ints, is_local: bool) -> Stamps:
    return Stamps(times, np.full(len(times), is_local))


def _milliseconds(column: pa.ChunkedArray) -> Ints:
    if pa.types.is_timestamp(column.type) and column.type.unit in ("us", "ns"):
        return step_of(np.asarray(column.cast(pa.int64())), 1000 if column.type.unit == "us" else 1_000_000)
    return np.asarray(column.cast(pa.timestamp("ms")).cast(pa.int64()))


def _from_numbers(name: str, column: pa.ChunkedArray) -> Stamps:
    numbers = np.asarray(column)
    for epoch, is_local in ((_SPREADSHEET_EPOCH, True), (_JULIAN_EPOCH, False)):
        if (((days := numbers - epoch) > 10_957) & (days < 47_482)).all():  # in this century
            return _all(np.round(days * (DAY / SECOND)).astype(np.int64) * SECOND, is_local)
    # Since 1973, seconds, milliseconds, microseconds and nanoseconds have not overlapped.
    times = numbers * np.array([1e3, 1, 1e-3, 1e-6])[np.searchsorted([1e11, 1e14, 1e17], numbers)]
    if not (is_time := (times >= 0) & (times < _LAST_TIME)).all():
        row = int(is_time.argmin())
        raise InputError(f"{name}: {numbers[row]:g} in data row {row + 1} {_NOT_A_TIME}")
    return _all(np.round(times).astype(np.int64), is_local=False)


def _from_text(name: str, column: pa.ChunkedArray, order: DateOrder | None) -> Stamps:
    """Parsing is slow, so only the first cell of each hour is parsed. The others add their minutes."""
    encoded = pc.dictionary_encode(column.combine_chunks())
    clocks = pc.extract_regex(encoded.dictionary, _CLOCK)
    minutes, seconds = (
        np.asarray(pc.utf8_lpad(clocks.field(part), 1, "0").cast(pa.float64()))
        for part in ("minutes", "seconds")
    )
    past_hour = 60 * minutes + seconds
    hour = np.asarray(
        pc.replace_substring_regex(encoded.dictionary, _CLOCK, r"\1:00\4").dictionary_encode().indices
    )
    firsts = np.unique(hour, return_index=True)[1]
    cells = encoded.dictionary.take(firsts).to_pylist()
    order = order or _date_order(name, column, cells)
    starts, is_local = np.empty(len(cells)), np.empty(len(cells), bool)
    for at, cell in enumerate(cells):
        try:
            moment = _moment(cell, order)
        except (ValueError, OverflowError, OSError):
            raise cell_error(name, column, cell, _NOT_A_TIME) from None
        is_local[at] = moment.tzinfo is None
        starts[at] = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - past_hour[firsts[at]]
    times, rows = np.rint((starts[hour] + past_hour) * SECOND).astype(np.int64), np.asarray(encoded.indices)
    return Stamps(times[rows], is_local[hour][rows])


def _date_order(name: str, column: pa.ChunkedArray, cells: list[str]) -> DateOrder:
    dates = [date for cell in cells if (date := _NUMERIC_DATE.search(cell)) and not re.match(r"\d{4}", cell)]
    if short := next((date for date in dates if re.fullmatch(r"\d\d-\d\d-\d\d", date[0])), None):
        problem = (
            "could have the year first or last; say which with --dates year-first, day-first or month-first"
        )
        raise cell_error(name, column, short.string, problem)
    if any(int(date[3]) > 12 for date in dates):
        return "month-first"
    if all(d[2] == "." or int(d[1]) == int(d[3]) for d in dates) or any(int(d[1]) > 12 for d in dates):
        return "day-first"
    problem = "could have the day or the month first; say which with --dates day-first or --dates month-first"
    raise cell_error(name, column, next(d.string for d in dates if int(d[1]) != int(d[3])), problem)


def _moment(cell: str, order: DateOrder) -> datetime:
    if re.fullmatch(r"\d{10}(\.\d+)?|\d{13}", cell):
        return datetime.fromtimestamp(float(cell) / (SECOND if float(cell) > 1e11 else 1), UTC)
    if order == "year-first":
        cell = re.sub(r"^(?=\d\d[-/.])", "20", cell)
    day_first = order == "day-first"
    date = None if re.match(r"\d{4}", cell) else _NUMERIC_DATE.search(cell)
    # dateutil would read GMT+1 as an hour behind, as POSIX does.
    text = re.sub(r"(GMT|UTC)(?=[-+])| \(.*\)$|(?<=[-+]\d{4}) [A-Z]+$", "", cell)
    moment: datetime = parser.parse(
        text, default=datetime.min, dayfirst=day_first and bool(date), tzinfos=_zone
    )
    if not 1970 <= moment.year < 2109 or (date and moment.day != int(date[1 if day_first else 3])):
        raise ValueError(cell)
    return moment


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    if name and offset is None:
        raise ValueError(name)  # abbreviations such as CST mean several zones
    return None if offset is None else timezone(timedelta(seconds=offset))

"""From a column of time stamps, however they are written, to instants and local times."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bagwise._bags import cells
from bagwise._bags.cells import Column
from bagwise._bags.names import option
from bagwise._bags.raw_table import Table
from bagwise._builders.dates import ORDERS, Refusal, parse_dates
from bagwise._support.messages import note
from bagwise._support.typing import Array

# Times are whole microseconds since 1970.
SECOND = 1_000_000
HOUR = 3_600 * SECOND
DAY = 24 * HOUR

_EPOCH = datetime(1970, 1, 1)
_TICK = timedelta(microseconds=1)
_UNIX_UNITS = {"unix": SECOND, "unix-ms": 1_000, "unix-us": 1, "unix-ns": 0.001}
_EXCEL_1970 = 25_569
_CLOCK = (
    r"(?is)^(?P<date>.*?[\sT:_,@]|.*?\d-)(?P<hour>\d{1,2}):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d(?:[.,]\d+)?))?\s*(?P<half>[ap]\.?m\b\.?)?(?P<rest>.*)$"
)
_CLOCK_FIRST = r"(?i)^(\d{1,2}:[\d:.]+(?: ?[ap]m)?),? (.*\d)$"
_COMPACT_CLOCK = r"^((?:19|20)\d{6})[T_ -]?(\d\d)(\d\d)(\d\d)?((?:[.Z+-].*)?)$"
_OFFSET = re.compile(r"(?i)(?:Z|UTC?|GMT)?\s*(?:([+-])([01]?\d):?([0-5]\d)?)?")


@dataclass(frozen=True)
class Times:
    """When each row happened.

    `order` sorts the rows in time. `local` is the time on the wall, or None if the column only
    counts. `date_format` is how the column was read, where it might have been read otherwise.
    """

    order: Array
    local: Array | None
    date_format: str | None = None


def read_times(
    table: Table, names: Sequence[str], timezone: str | None, date_format: str | None
) -> Times:
    """The times in one column, or in a column of dates and one of clock times."""
    zone = None if timezone is None else find_zone(timezone)
    _check_format(date_format)
    column = table.column(names[0])
    for name in names:
        is_typed = pa.types.is_temporal(table.column(name).type)
        if (values := table.column(name) if is_typed else table.text(name)).null_count:
            place = table.place(pc.index(values.is_null(), True).as_py())
            raise ValueError(f"Column {name!r} is blank in {place}: give every event its time.")

    def refuse(row: int, fault: str) -> ValueError:
        cell = " ".join(table.text(name)[int(row)].as_py() for name in names)
        return ValueError(f"The time {cell[:60]!r} in {table.place(row)} {fault}.")

    if len(names) == 1 and (pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)):
        return _typed_times(column, zone, refuse)
    parts = [table.text(name).cast(pa.string()) for name in names]
    if len(parts) > 1:
        parts[0] = pc.replace_substring_regex(parts[0], r"[ T]0?0:00(:00(\.0+)?)?$", "")
    text = pc.binary_join_element_wise(*parts, " ")
    if date_format and "%" in date_format:
        wall, offsets = _by_pattern(text, date_format, refuse)
    elif len(names) == 1 and _holds_numbers(text, date_format):
        return _numeric_times(table, names[0], zone, date_format, refuse)
    else:
        order = date_format if date_format in ORDERS else None
        wall, offsets, date_format = _spelled_times(text, order, zone, refuse)
    _check_near(wall, refuse)
    return Times(*_place_in_zone(wall, offsets, zone, refuse), date_format)


def find_zone(name: str) -> tzinfo:
    """The zone of an IANA name or a fixed offset."""
    if (offset := _fixed_offset(str(name))) is not None:
        return type(UTC)(offset * _TICK)
    try:
        return ZoneInfo(str(name))
    except (KeyError, ValueError, OSError) as error:
        raise ValueError(
            f"There is no time zone {name!r}: give one such as 'Europe/Berlin', 'UTC' or '+05:30'."
        ) from error


def _check_format(date_format: str | None) -> None:
    known = [*ORDERS, *_UNIX_UNITS, "excel"]
    if date_format is not None and date_format not in known and "%" not in str(date_format):
        raise ValueError(
            f"date_format must be a pattern such as '%d.%m.%Y %H:%M' or one of {', '.join(known)}, "
            f"not {date_format!r}."
        )


def _check_near(ticks: Array, refuse: Refusal, reading: str = "") -> None:
    """Refuse a slip in the year, or a placeholder such as 9999-12-31."""
    if (far := np.abs(ticks) > 500 * 365 * DAY).any():
        raise refuse(int(far.argmax()), f"is centuries away{reading}: correct it")


def _typed_times(column: Column, zone: tzinfo | None, refuse: Refusal) -> Times:
    own = getattr(column.type, "tz", None)
    ticks = np.asarray(column.cast(pa.timestamp("us", own), safe=False).cast(pa.int64()))
    _check_near(ticks, refuse)
    return Times(ticks, ticks + _offsets(ticks, zone or find_zone(own), True) if own else ticks)


def _holds_numbers(text: Column, date_format: str | None) -> bool:
    if cells.matches(text[:1], r"^-?\d+([.,]\d+)?([eE]\+?\d+)?$")[0]:
        compact = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?$"
        declared = date_format in (*_UNIX_UNITS, "excel")
        return declared or bool(cells.matches(text, compact).mean() <= 0.5)
    return False


def _numeric_times(
    table: Table, name: str, zone: tzinfo | None, date_format: str | None, refuse: Refusal
) -> Times:
    values = table.numbers(name)
    if not np.isfinite(values).all():
        raise refuse(int(np.argmin(np.isfinite(values))), "is no time: correct it")
    if date_format not in (*_UNIX_UNITS, "excel"):
        # Between 1990 and 2100, a Unix time can be in one unit only.
        years = {unit: 1970 + values * size / (365.25 * DAY) for unit, size in _UNIX_UNITS.items()}
        fitting = [unit for unit, year in years.items() if 1990 < year.min() <= year.max() < 2100]
        if not fitting:
            return Times(values, None)
        date_format = fitting[0]
        note(f"Column {name!r} is read as time since 1970 in UTC (date format {date_format}).")
    is_excel = date_format == "excel"
    scaled = (values - _EXCEL_1970) * DAY if is_excel else values * _UNIX_UNITS[str(date_format)]
    _check_near(scaled, refuse, f" as {date_format} time")
    if is_excel:  # A serial number is good to a millisecond at best, and midnight must stay put.
        wall = np.rint(scaled / SECOND).astype(np.int64) * SECOND
        return Times(wall, wall, date_format)
    ticks = np.rint(scaled).astype(np.int64)
    return Times(ticks, ticks + _offsets(ticks, zone or UTC, True), date_format)


def _by_pattern(text: Column, pattern: str, refuse: Refusal) -> tuple[Array, Array]:
    codes, levels = cells.encode(text)
    wall, offsets = np.zeros(len(levels), np.int64), np.full(len(levels), np.nan)
    for place, cell in enumerate(levels.to_pylist()):
        try:
            moment = datetime.strptime(cell, pattern)
        except (ValueError, re.error) as error:
            fault = f"does not fit the date format {pattern!r}: correct one of them"
            raise _at_level(refuse, codes, place, fault) from error
        wall[place] = (moment.replace(tzinfo=None) - _EPOCH) // _TICK
        if (offset := moment.utcoffset()) is not None:
            offsets[place] = offset // _TICK
    return wall[codes], offsets[codes]


def _spelled_times(
    text: Column, order: str | None, zone: tzinfo | None, refuse: Refusal
) -> tuple[Array, Array, str | None]:
    """Wall times, their offsets from UTC (NaN where none is written), and the dates' order."""
    if cells.matches(text[:1], r"^\d{4}-\d\d-\d\d")[0]:
        try:
            wall = np.asarray(text.cast(pa.timestamp("us")).cast(pa.int64()))
            return wall, np.full(len(wall), np.nan), order
        except pa.ArrowInvalid:
            pass  # Not plain ISO 8601 throughout, so the slower way must tell what it is.
    text = pc.replace_substring_regex(text, r"[\pZ\[\]]+", " ")
    text = pc.replace_substring_regex(text, _COMPACT_CLOCK, r"\1 \2:\3:\4\5")
    text = pc.replace_substring_regex(text, _CLOCK_FIRST, r"\2 \1")
    parts = pc.extract_regex(pc.replace_substring_regex(text, ":$", ""), _CLOCK)
    field = {f.name: pc.struct_field(parts, f.name).fill_null("") for f in parts.type}
    # The C library's spelling puts the year after the clock and the zone.
    year = pc.struct_field(pc.extract_regex(field["rest"], r"(?:^|\s)(?P<y>\d{4})\s*$"), "y")
    dates = pc.if_else(parts.is_valid(), field["date"], text)
    codes, levels = cells.encode(pc.binary_join_element_wise(dates, year.fill_null(""), " "))
    days, order = parse_dates(levels.to_pylist(), order, partial(_at_level, refuse, codes))
    wall = np.array(days, np.int64)[codes] * DAY + _clock(field, refuse)
    _check_near(wall, refuse)
    zones = pc.utf8_trim_whitespace(
        pc.replace_substring_regex(field["rest"], r"(^|\s)\d{4}\s*$", "")
    )
    return wall, _written_offsets(zones, wall, zone, refuse), order


def _clock(field: dict[str, Column], refuse: Refusal) -> Array:
    hour, minute, second = (
        np.asarray(pc.replace_substring(pc.utf8_lpad(field[name], 1, "0"), ",", ".").cast("f8"))
        for name in ("hour", "minute", "second")
    )
    am, pm = (cells.matches(field["half"], f"(?i)^{letter}") for letter in "ap")
    past_midnight = (hour > 24) | ((hour == 24) & (minute + second > 0))
    if (wrong := past_midnight | (minute > 59) | (second >= 61) | (am & (hour > 12))).any():
        raise refuse(int(wrong.argmax()), "is not a time of day: correct it")
    hour = np.where(am | pm, hour % 12 + 12 * pm, hour)
    return np.rint(((hour * 60 + minute) * 60 + second) * SECOND).astype(np.int64)


def _written_offsets(zones: Column, wall: Array, zone: tzinfo | None, refuse: Refusal) -> Array:
    codes, levels = cells.encode(zones)
    offsets = np.full(len(codes), np.nan)
    for place, name in enumerate(levels.to_pylist()):
        rows = codes == place
        if not name:
            continue
        if (fixed := _fixed_offset(name.split(" ")[0] if name[0] in "+-" else name)) is None:
            fixed = _abbreviation(name, int(wall[rows][0]), zone)
        if fixed is not None:
            offsets[rows] = fixed
        elif re.fullmatch(r"[A-Z]\w+/[\w/+-]+", name):
            offsets[rows] = _offsets(wall[rows], find_zone(name), False)
        else:
            remedy = f"name its zone, as {option('timezone', 'America/Chicago')}, or correct it"
            raise refuse(int(rows.argmax()), f"ends in {name[:20]!r}, which is unclear: {remedy}")
    return offsets


def _fixed_offset(name: str) -> int | None:
    if not name.strip() or (match := _OFFSET.fullmatch(name.replace("−", "-"))) is None:
        return None
    minutes = 60 * int(match[2] or 0) + int(match[3] or 0)
    return (-1 if match[1] == "-" else 1) * minutes * 60 * SECOND


def _abbreviation(name: str, wall: int, zone: tzinfo | None) -> int | None:
    """The offset that a name such as CST has in `zone`; alone it means several things."""
    for days in (0, 1, -1, 182):
        moment = (_EPOCH + (wall + days * DAY) * _TICK).replace(tzinfo=zone)
        if moment.tzname() == name.upper():
            return (moment.utcoffset() or timedelta()) // _TICK
    return None


def _place_in_zone(
    wall: Array, offsets: Array, zone: tzinfo | None, refuse: Refusal
) -> tuple[Array, Array]:
    """The instants, and the local times: in `zone` if there is one, and otherwise as written."""
    naive = np.isnan(offsets)
    if naive.all():
        return wall, wall
    if zone is None and naive.any():
        remedy = f"say which it is in with {option('timezone', 'NAME')}"
        raise refuse(int(naive.argmax()), f"has no time zone while others have: {remedy}")
    if zone is None:
        return wall - offsets.astype(np.int64), wall
    offsets[naive] = _offsets(wall[naive], zone, False)
    instants = wall - offsets.astype(np.int64)
    return instants, np.where(naive, wall, instants + _offsets(instants, zone, True))


def _offsets(ticks: Array, zone: tzinfo, from_utc: bool) -> Array:
    """The zone's offset at each instant or wall time. Clocks change on a quarter of an hour."""
    quarters, places = np.unique(ticks // (HOUR // 4), return_inverse=True)
    moments = (_EPOCH + timedelta(minutes=15 * quarter) for quarter in quarters.tolist())
    zoned = (moment.replace(tzinfo=zone) for moment in moments)
    found = [(zone.fromutc(m) if from_utc else m).utcoffset() or timedelta() for m in zoned]
    return np.array([offset // _TICK for offset in found], np.int64)[places]


def _at_level(refuse: Refusal, codes: Array, level: int, fault: str) -> ValueError:
    return refuse(int(np.argmax(codes == level)), fault)

"""What the cells of one column mean: text, numbers in any usual spelling, or nothing."""

from collections import Counter
from collections.abc import Collection
from typing import Any, Literal, NamedTuple, TypeAlias
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bagwise._support.typing import Array

# An Arrow array, chunked or not.
Column: TypeAlias = Any

# These stand for a blank wherever a value is expected, though not in an id.
BLANK_WORDS = ("na", "n/a", "#n/a", "nan", "null", "<na>", "?", "\\n")
# These could be a category or a label, so they are blanks only among numbers.
BLANK_NUMBERS = (
    *(*BLANK_WORDS, "none", "n.a.", "nil", "missing", "-nan", "-", "--", "–", "—", "."),
    # A workbook's failed formulas are blanks, and so they are once it is saved as text.
    *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
)

_PADDING = " \t\r\n\v\f\u00a0\u2007\u2009\u202f\u3000\ufeff\u200b\0"
_EXPONENT = r"([eE][-+]?[0-9]+)?"


def number_pattern(decimal: str, grouped: bool = True) -> str:
    """A regular expression for a number with this decimal mark."""
    whole = "[0-9]+"
    if grouped:
        mark = "[.]" if decimal == "," else ","
        whole += (
            f"|[1-9][0-9]{{0,2}}({mark}[0-9]{{3}})+|[1-9][0-9]?({mark}[0-9]{{2}})+{mark}[0-9]{{3}}"
        )
    return f"^[-+]?(({whole})([{decimal}][0-9]*)?|[{decimal}][0-9]+){_EXPONENT}$"


# Each pair turns a way of dressing up a number into the bare number.
_UNDRESS = (
    (r"[−–]", "-"),
    (r"^[$€£¥₹][ \x{a0}]*-$|^-[ \x{a0}]*[$€£¥₹]$", "0"),
    (r"^\((.*[0-9].*)\)$", r"-\1"),
    (r"^([-+]?)[$€£¥₹][ \x{a0}]*|[ \x{a0}\x{202f}]*[$€£¥₹%]$", r"\1"),
    (r"^\((.*[0-9].*)\)$", r"-\1"),
    (r"^([0-9][0-9.,]*)-$", r"-\1"),
    (r"^'", ""),
)
_SPACED = r"^[-+]?[0-9]{1,3}([ '’\x{a0}\x{202f}\x{2009}][0-9]{3})+([.,][0-9]*)?$"
# Only known units count, since "Ward 3" and "3 West" are no quantities.
_CURRENCY = r"usd|eur|gbp|chf|jpy|cny|inr|cad|aud|sek|nok|dkk|pln|brl|(?:r|us|a|c)\$|kr\.?|zł"
_MEASURE = (
    r"[nuµμmck]?[gml]|[nuµμm]?s|[nuµμm]?mol|[kmgt]i?b|[km]?(?:w|wh|v|hz|pa)|°[cf]?|mmhg|bpm|mph|"
    r"kcal|ppm|oz|ft|h|m[²³]|(?:lb|sec|second|min|minute|hr|hour|day|week|month|yr|year|byte)s?"
)
_QUANTITY = (
    rf"(?i)^(?:(?P<before>{_CURRENCY})\pZ*)?(?P<number>[-+−(]?[.,]?[0-9][0-9.,'’\pZ]*?\)?)\pZ*"
    rf"(?P<after>(?:{_CURRENCY}|{_MEASURE})(?:/\pL{{1,4}}[²³23]?)?)?$"
)


class Parsed(NamedTuple):
    """A text column read as numbers."""

    values: Array  # NaN where a cell is blank or not a number.
    wrong: Array  # Where a cell holds something else than a number.
    unsure: int | None = None  # A cell such as 1,234 that the column leaves ambiguous.
    unit: str | None = None  # What most cells have beside their number, such as mg or USD.


def is_text(column: Column) -> bool:
    """Whether the column's type is a string."""
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def is_numeric(column: Column) -> bool:
    """Whether the column's type holds numbers, truth values or nothing at all."""
    kinds = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_null)
    return any(kind(column.type) for kind in kinds)


def as_text(column: Column) -> Column:
    """Trimmed strings, null where blank; a whole float loses its ``.0``."""
    if pa.types.is_floating(column.type):
        column = blank_where(column, pc.is_nan(column))
        if pc.all(pc.and_(pc.equal(pc.floor(column), column), _fits_integer(column))).as_py():
            column = column.cast(pa.int64())
    text = pc.utf8_trim(column if is_text(column) else column.cast(pa.string()), _PADDING)
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        text = _normalized(text, "NFC", r"\pM|[\x{1100}-\x{11ff}]")
    return blank_where(text, pc.equal(pc.binary_length(text), 0))


def _normalized(text: Column, form: Literal["NFC", "NFKC"], where: str) -> Column:
    """`text` with the cells that match a pattern in a Unicode normal form."""
    if not (chosen := matches(text, where)).any():
        return text
    pairs = zip(text.to_pylist(), chosen, strict=True)
    return pa.array([normalize(form, cell) if hit else cell for cell, hit in pairs], text.type)


def _fits_integer(column: Column) -> Column:
    return pc.less_equal(pc.abs(column), 2.0**53)


def blank_where(column: Column, mask: Column) -> Column:
    """`column` with null where `mask` is true."""
    if not pc.any(mask).as_py():
        return column
    return pc.if_else(mask, pa.scalar(None, column.type), column)


def without_words(text: Column, words: Collection[str]) -> Column:
    """`text` with null in place of these words, in any case."""
    lowered = pa.array([word.strip().lower() for word in words], text.type)
    return blank_where(text, pc.is_in(pc.utf8_lower(text), lowered))


def as_floats(column: Column) -> Array:
    """A numeric column in float64, with NaN for null."""
    return np.asarray(column.cast(pa.float64(), safe=False).fill_null(np.nan))


def as_mask(column: Column) -> Array:
    """A column of truth values, with False for null."""
    return np.asarray(column.fill_null(False), bool)


def encode(text: Column) -> tuple[Array, Column]:
    """Each cell's place among the distinct values (-1 if null), and those in order of arrival."""
    levels = pc.unique(text).drop_null()
    return np.asarray(pc.index_in(text, levels).fill_null(-1)), levels


def matches(text: Column, pattern: str) -> Array:
    """Where `text` matches a regular expression."""
    return as_mask(pc.match_substring_regex(text, pattern))


def parse_numbers(text: Column, decimal: str | None, missing: Collection[str] = ()) -> Parsed:
    """Read trimmed `text` as numbers.

    The column's own cells decide between decimal point and comma; `decimal` only breaks a tie.
    """
    codes, levels = encode(text)
    levels, unit = _without_unit(without_words(levels, (*BLANK_NUMBERS, *missing)))
    values, wrong, unsure, _ = _parse_distinct(levels, decimal)
    first = None if unsure is None else int(np.argmax(codes == unsure))
    return Parsed(np.append(values, np.nan)[codes], np.append(wrong, False)[codes], first, unit)


def _without_unit(text: Column) -> tuple[Column, str | None]:
    """Where most cells have a unit, take off the commonest; any other stays, to be refused."""
    filled = len(text) - text.null_count
    # A capital straight after a whole number, as in 4G, makes a code.
    lettered = matches(text, r"[\pL°]") & ~matches(text, "^[0-9]+[A-Z]$")
    if not lettered.any() or 2 * (lettered & matches(text, _QUANTITY)).sum() <= filled:
        return text, None
    parts = pc.extract_regex(text, _QUANTITY)
    written = (pc.struct_field(parts, name).fill_null("") for name in ("before", "after"))
    units = [_unit_key(a + b) for a, b in zip(*(c.to_pylist() for c in written), strict=True)]
    unit = Counter(filter(None, units)).most_common(1)[0][0]
    has_it = pa.array([found == unit for found in units])
    return pc.if_else(has_it, pc.struct_field(parts, "number").cast(text.type), text), unit


def _unit_key(unit: str) -> str:
    unit = normalize("NFKC", unit).lower()
    return unit.removesuffix("s") if len(unit) > 2 and "/" not in unit else unit


def _parse_distinct(text: Column, decimal: str | None) -> Parsed:
    filled, lowered = as_mask(text.is_valid()), pc.utf8_lower(text)
    true = matches(lowered, "^true$")
    if ((true | matches(lowered, "^false$")) == filled).all():
        return Parsed(np.where(filled, true, np.nan), np.zeros(len(text), bool))
    percent = matches(text, "%$")
    text = _undressed(text)
    point, comma = (matches(text, number_pattern(mark)) for mark in ".,")
    either = point & comma & matches(text, "[.,]")
    lead = int((point & ~comma).sum()) - int((comma & ~point).sum())
    mark = "." if lead > 0 else "," if lead < 0 else decimal
    unsure = int(np.argmax(either)) if mark is None and either.any() else None
    bare = pc.replace_substring(text, "." if mark == "," else ",", "")
    good = (comma if mark == "," else point) | matches(lowered, "^[-+]?inf(inity)?$")
    values = as_floats(blank_where(pc.replace_substring(bare, ",", "."), pa.array(~good)))
    return Parsed(np.where(percent, values / 100, values), filled & ~good, unsure)


def _undressed(text: Column) -> Column:
    if not matches(text, r"[^0-9.,eE+-]|-$").any():
        return text
    text = _normalized(text, "NFKC", r"^[\x{ff01}-\x{ff5e}]+$")
    for pattern, replacement in _UNDRESS:
        text = pc.replace_substring_regex(text, pattern, replacement)
    closed = pc.replace_substring_regex(text, "[^-+0-9.,]", "")
    return pc.if_else(pc.match_substring_regex(text, _SPACED), closed, text)

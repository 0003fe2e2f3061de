"""From a column of labels, as people type them, to a label for each bag."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from bagwise._bags import cells
from bagwise._bags.bags import name_bag
from bagwise._bags.features import Feature, commonest_spellings
from bagwise._bags.grouping import Grouping
from bagwise._bags.names import match_names, option, tidy_name
from bagwise._bags.raw_table import Table
from bagwise._bags.table import per_bag
from bagwise._io.dataset import DataOptions, Dataset
from bagwise._support.checks import first_few
from bagwise._support.labels import positive_index
from bagwise._support.messages import note
from bagwise._support.typing import Array

# A column within one of these families has two classes, however many of its words it uses.
_FAMILIES = (
    {"yes": 1, "y": 1, "no": 0, "n": 0},
    {"true": 1, "t": 1, "false": 0, "f": 0},
    {"yes": 1, "true": 1, "1": 1, "no": 0, "false": 0, "0": 0},
)
# So few quantities, such as "5 mg" and "10 mg", are the names of classes.
_FEW_CLASSES = 20


@dataclass(frozen=True)
class Labels:
    """Numbers, or positions among `classes`; NaN where there is no label."""

    values: Array
    classes: Array | None = None

    @classmethod
    def of(cls, table: Table, name: str, as_words: bool = False) -> "Labels":
        """The label in each row of a column."""
        if pa.types.is_boolean(table.column(name).type):
            return cls(table.numbers(name), np.array([False, True]))
        if cells.is_numeric(table.column(name)) and not as_words:
            return cls(_finite_numbers(table, name))
        codes, levels = cells.encode(table.values(name))
        words = levels.to_pylist()
        if not as_words and _are_numbers(table, name, words):
            return cls(_finite_numbers(table, name))
        spellings = _spellings(words, codes)
        classes, places = np.unique(np.array(spellings, str), return_inverse=True)
        return cls(np.append(places, np.nan)[codes], classes)

    def __getitem__(self, key: Array) -> "Labels":
        return Labels(self.values[key], self.classes)

    def filled(self, default: str | None) -> "Labels":
        """The labels with `default` wherever there is none."""
        blank = np.isnan(self.values)
        if default is None or not blank.any():
            return self
        if self.classes is None:
            number = cells.parse_numbers(pa.array([default.strip()]), ".").values[0]
            if not np.isfinite(number):
                raise ValueError(f"The labels are numbers, so the default cannot be {default!r}.")
            return Labels(np.where(blank, number, self.values))
        words = [*map(str, self.classes), default.strip()]
        # The data's own spelling wins, as the commoner one.
        uses = np.append(np.arange(len(words)), np.arange(len(words) - 1))
        classes, places = np.unique(_spellings(words, uses), return_inverse=True)
        codes = np.where(blank, -1, self.values).astype(np.int64)
        return Labels(places[codes].astype(np.float64), classes)

    def decoded(self) -> Array:
        """The labels as the user knows them; none may be missing."""
        if self.classes is not None:
            return self.classes[self.values.astype(np.int64)]
        whole = (self.values == np.floor(self.values)) & (np.abs(self.values) <= 2**53)
        return self.values.astype(np.int64) if whole.all() else self.values

    def ranked(self) -> Array | None:
        """Numbers that rise towards the positive class, unless the classes have no order."""
        if self.classes is None:
            return self.values
        words = [str(word).casefold() for word in self.classes]
        if len(words) > 2:
            return None
        if len(words) == 1:
            said = [family[words[0]] for family in _FAMILIES if words[0] in family]
            return self.values + said[0] if said else self.values
        return self.values if not words or positive_index(words) == 1 else 1 - self.values


def _finite_numbers(table: Table, name: str) -> Array:
    remedy = f"correct it, or read the labels as names with {option('categorical', name)}"
    values = table.numbers(name, remedy)
    if (infinite := np.flatnonzero(np.isinf(values))).size:
        raise ValueError(f"The label in {table.place(infinite[0])} is infinite: correct it.")
    return values


def _are_numbers(table: Table, name: str, words: list[str]) -> bool:
    """Whether the labels are numbers, perhaps with a few slips."""
    folded = {word.casefold() for word in words}
    if any(folded <= set(family) for family in _FAMILIES):
        return folded <= {"0", "1"}
    values, wrong, _, unit = table.parse(name)
    if unit is not None and len(words) <= _FEW_CLASSES:
        return False
    found = values[~np.isnan(values)]
    if not wrong.any():
        # "none" and "-" are blanks among features, but beside one number they are a class.
        return len(np.unique(found)) > 1 or len(found) == len(table) - table.values(name).null_count
    return len(np.unique(found)) > 1 and wrong.sum() <= max(1, len(found) / 10)


def _spellings(words: list[str], codes: Array) -> list[str]:
    """For each word, the commonest spelling of what it says."""
    said = set(map(_folded, words))
    family = next((family for family in _FAMILIES if said <= set(family)), {})
    return commonest_spellings(words, codes, lambda word: family.get(_folded(word), _folded(word)))


def _folded(word: str) -> str:
    return normalize("NFKC", tidy_name(word)).casefold()


def bag_labels(
    table: Table, grouping: Grouping, options: DataOptions, predicting: bool
) -> list[Labels]:
    """Each bag's label in each label column, unless the labels are to come from elsewhere.

    At prediction, labels that are absent or at fault only mean that there are none.
    """
    if options.labels is not None or (predicting and not all(map(table.lookup, options.label))):
        return []
    as_words = {*match_names(options.categorical, table.names).values()}
    try:
        return [
            _column_labels(table, table.find(name), grouping, options.label_rule, as_words).filled(
                None if predicting else options.default_label
            )
            for name in options.label
        ]
    except ValueError as error:
        if not predicting:
            raise
        note(f"The labels are not used. {error}")
        return []


def with_labels(
    dataset: Dataset, columns: Sequence[Labels], options: DataOptions, predicting: bool
) -> Dataset:
    """`dataset` with `y`. Bags without a label are left out, if that is allowed."""
    absent = unlabelled(columns)
    if not columns or (predicting and absent.any()):
        return dataset
    if absent.any():
        said = (
            f"There is no label in {first_few(options.label)} for the bags "
            f"{first_few(dataset.bags.ids[absent])}"
        )
        if absent.all():
            raise ValueError(f"{said}: fill them in.")
        if not options.skip_unmatched:
            raise ValueError(
                f"{said}: fill them in, give them one with {option('default_label', 'NAME')}, or "
                f"skip them with {option('skip_unmatched')}."
            )
        notes = (*dataset.notes, f"{said}, which are skipped.")
        dataset = replace(dataset, bags=dataset.bags[~absent], notes=notes)
    return replace(dataset, y=label_array([labels[~absent] for labels in columns]))


def _column_labels(
    table: Table, name: str, grouping: Grouping, rule: str, as_words: Collection[str]
) -> Labels:
    """Each bag's label, which may stand in any of its rows."""
    labels = Labels.of(table, name, name in as_words)
    least, greatest = grouping.extremes(labels.values)
    mixed = np.flatnonzero(least < greatest)
    if not mixed.size:
        return Labels(greatest, labels.classes)
    ranks = labels.ranked()
    if rule == "max" and ranks is not None:
        reverse = not np.array_equal(ranks, labels.values, equal_nan=True)
        return Labels(least if reverse else greatest, labels.classes)
    others = f" and {len(mixed) - 1:,} more bag{'s' * (len(mixed) > 2)}" if len(mixed) > 1 else ""
    remedy = f"take the maximum with {option('label_rule', 'max')}"
    if ranks is None and labels.classes is not None and len(labels.classes) > _FEW_CLASSES:
        remedy = "check that the bag and the label are the right columns"
    elif ranks is None and labels.classes is not None:
        remedy = f"number the classes {first_few(labels.classes)} in rising order and {remedy}"
    raise ValueError(
        f"The rows of {name_bag(grouping.ids[mixed[0]])}{others} have different labels in column "
        f"{name!r}, such as {grouping.disagreement(table, name, labels.values, mixed[0])}: make "
        f"them agree, or {remedy}."
    )


def instance_labels(table: Table, name: str) -> Array:
    """Each row's own label as a number, with 1 for the positive of two classes; NaN if unknown."""
    labels = Labels.of(table, name)
    if (ranks := labels.ranked()) is None:
        raise ValueError(
            f"The instance labels in column {name!r} must be numbers or two classes, not "
            f"{first_few(() if labels.classes is None else labels.classes)}: recode them."
        )
    present = set(np.unique(ranks[~np.isnan(ranks)]))
    return np.where(np.isnan(ranks), ranks, ranks == max(present)) if len(present) == 2 else ranks


def unlabelled(columns: Sequence[Labels]) -> Array:
    """Where a label is missing in any column."""
    return np.any([np.isnan(labels.values) for labels in columns], axis=0)


def label_array(columns: Sequence[Labels]) -> Array:
    """`y`: 1-D for one column, and 2-D for several, in which yes and no become 1 and 0."""
    if len(columns) == 1:
        return columns[0].decoded()
    return np.column_stack(
        [
            Labels(ranks).decoded() if (ranks := _as_indicator(c)) is not None else c.decoded()
            for c in columns
        ]
    )


def _as_indicator(labels: Labels) -> Array | None:
    words = {str(word).casefold() for word in (() if labels.classes is None else labels.classes)}
    return labels.ranked() if any(words <= set(family) for family in _FAMILIES) else None


def bag_groups(table: Table, name: str, grouping: Grouping) -> Array:
    """Each bag's group as typed, and an empty string where it has none."""
    codes, levels = cells.encode(table.text(name))
    feature = Feature(pa.array(codes, mask=codes < 0))
    places = np.nan_to_num(per_bag(table, name, feature, grouping), nan=-1).astype(np.int64)
    return np.array([*levels.to_pylist(), ""], str)[places]


def check_groups(groups: Array, ids: Array, name: str) -> None:
    """Require a group for each bag."""
    if (blank := groups == "").any():
        raise ValueError(
            f"Column {name!r} is blank for the bags {first_few(ids[blank])}: give each its group."
        )

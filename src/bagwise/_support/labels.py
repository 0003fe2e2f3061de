"""Which of two labels marks the bags that hold a witness."""

import re
from collections.abc import Sequence
from typing import Any

from bagwise._support.checks import first_few

_POSITIVE = {"yes", "y", "true", "t", "positive", "pos", "+", "present", "case"}
_NEGATIVE = {
    *("no", "n", "false", "f", "negative", "neg", "-", "absent", "control", "normal", "benign"),
    *("healthy", "clean", "ok", "good", "legit", "legitimate", "ham", "inactive", "none"),
    *("other", "rest", "background", "pass"),
}


def positive_index(classes: Sequence[Any], pos_label: Any = None) -> int:
    """The place of the positive class among two sorted classes.

    That is `pos_label` if given. Otherwise it is the second, unless the words say the opposite,
    as in ``["cancer", "normal"]`` or ``["musk", "non-musk"]``.
    """
    words = [str(label).strip().casefold() for label in classes]
    if pos_label is None:
        return 0 if _leaning(words[0]) > _leaning(words[1]) else 1
    for index, label in enumerate(classes):
        if label == pos_label:
            return index
    if (word := str(pos_label).strip().casefold()) in words:
        return words.index(word)
    raise ValueError(f"The positive label {pos_label!r} is not among {first_few(classes)}.")


def _leaning(word: str) -> int:
    if word in _NEGATIVE or re.match(r"non(?![a-z])|not?[-_ ]", word):
        return -1
    return int(word in _POSITIVE)

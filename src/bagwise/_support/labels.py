"""Which of two labels marks the bags that hold a witness."""

import re
from collections.abc import Sequence
from typing import Any

from bagwise._support.checks import first_few

_POSITIVE = {
    *("yes", "y", "true", "t", "positive", "pos", "+", "present", "case", "ja", "oui", "si"),
    *("high", "fraud", "fraudulent", "malicious", "attack", "spam", "toxic", "active"),
    *("malignant", "abnormal", "anomaly", "anomalous", "sick", "ill", "diseased", "died", "dead"),
    *("defect", "defective", "faulty", "fail", "failed"),
}
_NEGATIVE = {
    *("no", "n", "false", "f", "negative", "neg", "-", "absent", "control", "nein", "nee", "not"),
    *("normal", "benign", "healthy", "wt", "wildtype", "wild-type", "survived", "alive", "stable"),
    *("clean", "ok", "good", "legit", "legitimate", "genuine", "real", "valid", "safe", "ham"),
    *("low", "inactive", "none", "other", "rest", "background", "pass", "passed", "intact"),
    *("innocent", "retained", "stayed"),
}


def positive_index(classes: Sequence[Any], pos_label: Any = None) -> int:
    """The place of the positive class among two sorted classes.

    That is `pos_label` if given. Otherwise it is the second, unless the words say the opposite,
    as in ``["cancer", "normal"]`` or ``["musk", "non-musk"]``.
    """
    words = [str(label).strip().casefold() for label in classes]
    if pos_label is None:
        return 0 if _contrast(classes) > 0 else 1
    for index, label in enumerate(classes):
        if label == pos_label:
            return index
    if (word := str(pos_label).strip().casefold()) in words:
        return words.index(word)
    raise ValueError(f"The positive label {pos_label!r} is not among {first_few(classes)}.")


def is_ambiguous(classes: Sequence[Any]) -> bool:
    """Whether two classes are words of which neither is plainly the positive one."""
    has_letters = all(isinstance(label, str) and re.search(r"[^\W\d]", label) for label in classes)
    return has_letters and _contrast(classes) == 0


def _contrast(classes: Sequence[Any]) -> int:
    """Above 0 if the first class sounds more positive than the second."""
    first, second = (str(label).strip().casefold() for label in classes[:2])
    return _leaning(first, second) - _leaning(second, first)


def _leaning(word: str, other: str) -> int:
    if other in (f"ab{word}", f"a{word}"):  # The unusual one: abnormal, atypical.
        return -1
    negated = rf"non(?![a-z])|not?[-_ ]|(non|not?|un){re.escape(other)}$"
    return -1 if word in _NEGATIVE or re.match(negated, word) else int(word in _POSITIVE)

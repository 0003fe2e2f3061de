"""Finding the words of a document and cutting it into passages."""

import re
from dataclasses import dataclass

import numpy as np

from bagwise._support.typing import Array

# Chinese and Japanese have no spaces, so each character stands for a word.
_IDEOGRAPHS = "\u3040-\u30fa\u3400-\u9fff"
# Accents and vowel signs belong to their word, though `\w` leaves them out.
_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0966-\u0eff"
_LETTERS = rf"(?:[^\W_{_IDEOGRAPHS}]+|[{_MARKS}])++"
_WORD = re.compile(rf"([{_IDEOGRAPHS}]|{_LETTERS}(?:['’]{_LETTERS})*)")

_PARAGRAPH_END = re.compile(r"\n[^\S\n]*\n\s*|\n(?:\t| {2})\s*")
_SENTENCE_END = re.compile(
    rf"[.!?…][\"'’”»)\]]*\s+(?![a-z\s])|[。！？।]\s*|{_PARAGRAPH_END.pattern}"
)
_ABBREVIATION = re.compile(r"\b(?:[A-Z]|Mrs?|Ms|Dr|Prof|St|Jr|No|Fig|vs|e\.g|i\.e)\.\Z")
_CLOSING = re.compile(r"[.!?…。！？।\"'’”»)\]]*")


@dataclass(frozen=True)
class Passages:
    """A document's words, and its passages as ranges of words and of characters."""

    words: list[str]
    first_word: Array
    n_words: Array
    start: Array
    stop: Array


def find_words(text: str) -> list[str]:
    """The words of `text`, as written."""
    return _WORD.findall(text)


def split_passages(text: str, unit: str, window: int, stride: int) -> Passages:
    """Passages that together hold every word. A text without words is one passage."""
    pieces = _WORD.split(text)
    words = pieces[1::2]
    if not words:
        return Passages(words, *np.array([[0], [0], [0], [len(text)]]))
    ends = np.cumsum(np.fromiter(map(len, pieces), np.int64, len(pieces)))
    starts, stops = ends[:-1:2], ends[1::2]
    if unit == "window":
        first = covering_starts(len(words), window, stride)
        sizes = np.full(len(first), min(window, len(words)))
    else:
        breaks = np.searchsorted(starts, [0, *_breaks(text, unit)])
        first = np.unique(breaks[breaks < len(words)])
        sizes = np.diff(first, append=len(words))
    closings = (_CLOSING.match(text, stop) for stop in stops[first + sizes - 1].tolist())
    closed = np.array([closing.end() for closing in closings if closing])
    return Passages(words, first, sizes, starts[first], closed)


def covering_starts(length: int, size: int, stride: int) -> Array:
    """Where windows start. The last is moved back to end at `length`, so all have one size."""
    last = max(length - size, 0)
    return np.append(np.arange(0, last, stride), last)


def _breaks(text: str, unit: str) -> list[int]:
    if unit == "paragraph":
        return [match.end() for match in _PARAGRAPH_END.finditer(text)]
    return [
        match.end()
        for match in _SENTENCE_END.finditer(text)
        if _PARAGRAPH_END.search(match[0])
        or not _ABBREVIATION.search(text, max(match.start() - 5, 0), match.start() + 1)
    ]

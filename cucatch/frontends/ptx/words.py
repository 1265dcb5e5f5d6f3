"""Finds the names that some PTX mentions, without reading it."""

from __future__ import annotations

import re
from collections.abc import Collection

WORD = re.compile(r"(?<![\w$%.])[A-Za-z_$][\w$]*")

_MOST_SEARCHED = 24  # for more names, it is quicker to split the text
_SEPARATORS = {code: " " for code in range(128) if not re.match(r"[\w$%.]", chr(code))}


def words_in(text: str) -> set[str]:
    """A body repeats a few words, so it is quicker to split it than to search all of it."""
    distinct = set(text.translate(_SEPARATORS).split())
    return set(WORD.findall(" ".join([word for word in distinct if word[0] != "%"])))


def words_among(text: str, names: Collection[str]) -> list[str]:
    if len(names) > _MOST_SEARCHED:
        return [word for word in words_in(text) if word in names]
    return [name for name in names if _has_word(text, name)]


def _has_word(text: str, word: str) -> bool:
    at = text.find(word)
    while at >= 0:
        if (found := WORD.match(text, at)) and found[0] == word:
            return True
        at = text.find(word, at + 1)
    return False

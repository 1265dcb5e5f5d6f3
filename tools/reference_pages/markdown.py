"""The few pieces of Markdown that the pages are made of."""

import re
import textwrap
from collections.abc import Iterable, Sequence


def code(*names: str) -> str:
    return ", ".join(f"`{name}`" for name in names)


def sentence(text: str) -> str:
    """A help text or a trailing comment, which starts small and has no full stop."""
    text = " ".join(text.split())
    if not text.startswith(("cucatch", "nvcc", "ptxas", "compute-sanitizer")):
        text = text[:1].upper() + text[1:]
    return text + "." * (bool(text) and not text.endswith("."))


def bullets(items: Iterable[str]) -> str:
    wrapper = textwrap.TextWrapper(100, "- ", "  ", break_long_words=False, break_on_hyphens=False)
    return "\n".join(wrapper.fill(" ".join(item.split())) for item in items)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(map(_cell, row))} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def _cell(text: str) -> str:
    escaped = re.sub(r"(`[^`]*`)|[<*]", lambda found: found[1] or f"\\{found[0]}", text)
    return " ".join(escaped.split()).replace("|", "\\|")

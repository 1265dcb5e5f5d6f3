"""Command-line options that several tools take."""

import argparse
import fnmatch
from collections.abc import Callable, Collection


def choices(known: Collection[str]) -> Callable[[str], list[str]]:
    """Parses a comma-separated list of names or patterns, giving names in their known order."""

    def parse(text: str) -> list[str]:
        chosen = set()
        for pattern in text.split(","):
            if not (matches := fnmatch.filter(known, pattern)):
                raise argparse.ArgumentTypeError(f"{pattern!r} is none of {', '.join(known)}")
            chosen.update(matches)
        return [name for name in known if name in chosen]

    return parse

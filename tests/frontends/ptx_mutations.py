"""Seeded damage to PTX text, for fuzzing."""

import re

_TOKENS = re.compile(r"\s+|[\w$%]+|.", re.DOTALL)
_HOSTILE = (
    *"{}[]()<>,;:|!@-+*/.\"'\\\0\n_=#é\ud800٣",
    *("/*", "*/", "//", "0", "-1", "1e999", "9" * 30, "9" * 5000, "0x", "0f7F", "1/0", "1<<70"),
    *(".reg", ".v4", ".param", ".entry", ".func", ".loc", ".align", ".pred", ".b128", ".shared"),
    *("%tid.x", "%r1", "%p1", "%rd1", "WARP_SZ", "generic(", "call", "bra", "ret;", "[]", "<9>"),
)


def mutate(text, rng):
    """A few edits to tokens or whole lines. Many results are still valid PTX."""
    for _ in range(rng.randint(1, 3)):
        by_line = rng.random() < 0.3
        parts = text.splitlines(keepends=True) if by_line else _TOKENS.findall(text)
        if not parts:
            break
        here, there = rng.randrange(len(parts)), rng.randrange(len(parts))
        action = rng.random()
        if action < 0.25:
            del parts[here]
        elif action < 0.45:
            parts.insert(here, parts[there])
        elif action < 0.65:
            parts[here] = rng.choice([part for part in parts if part[0] == parts[here][0]])
        elif action < 0.8:
            parts[here] = rng.choice(_HOSTILE)
        elif action < 0.98:
            parts.insert(here, rng.choice(_HOSTILE))
        else:
            del parts[here:]
        text = "".join(parts)
    return text

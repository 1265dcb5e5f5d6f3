"""Tools for tests and measurements"""

import ast
from collections.abc import Iterator
from pathlib import Path

from reference_pages.markdown import code


def parts() -> Iterator[str]:
    yield "Run these from a checkout. `--help` explains each flag."
    for path in sorted(Path(__file__).parents[1].glob("*.py")):
        tree = ast.parse(path.read_text())  # importing some would need a GPU's libraries
        yield from (f"## `tools/{path.name}`", f"```text\n{ast.get_docstring(tree)}\n```")
        calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
        if flags := sorted({flag for call in calls for flag in _declared_by(call)}):
            yield f"Flags: {code(*flags)}."


def _declared_by(call: ast.Call) -> list[str]:
    if not {"help", "action", "type", "default"} & {keyword.arg for keyword in call.keywords}:
        return []
    names = (str(item.value) for item in call.args if isinstance(item, ast.Constant))
    return [name for name in names if name.startswith("--")]

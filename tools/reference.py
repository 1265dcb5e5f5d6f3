"""Writes docs/reference.md and docs/reference/ from the code's definitions and comments."""

from pathlib import Path

from reference_pages import commands, compiler, limits, python, reports, support, tools

DOCS = Path(__file__).parents[1] / "docs"
_NOTICE = "Generated from the code by `python tools/reference.py`."


def pages() -> dict[Path, str]:
    parts, links = {}, []
    for module in (commands, reports, limits, python, compiler, support, tools):
        name = f"reference/{module.__name__.rpartition('.')[2]}.md"
        links.append(f"- [{module.__doc__}]({name})")
        parts[name] = [f"# {module.__doc__}", _NOTICE, *module.parts()]
    parts["reference.md"] = ["# Reference", _NOTICE, "\n".join(links)]
    return {DOCS / name: "\n\n".join(filter(None, page)) + "\n" for name, page in parts.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)

"""What other projects' tests are known to show. Each pattern is searched for in `file::test`."""

# Real bugs, by a pattern for the kernel in the report. docs/checks.md describes them.
BUGS = {
    r"check_prominence_invalid": "peak_widths reads and writes past its arrays",
}

# Tests whose outcome cucatch changes by design.
CHANGES: dict[str, str] = {}

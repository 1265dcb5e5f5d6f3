"""The parts of `tools/other_suites.py`."""

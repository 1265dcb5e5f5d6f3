"""Runs a file's cases: `python FILE bug|clean NAME...`.

A case takes `bug`, and returns what its kernel gave and what the host expects. The line at fault
has the comment `BUG NAME`.
"""

import sys

import numpy as np


def run(cases):
    variant, *names = sys.argv[1:]
    for name in names:
        result, expected = cases[name](variant == "bug")
        if variant == "clean":
            np.testing.assert_array_equal(result, expected, err_msg=name)
        print("finished", name, flush=True)

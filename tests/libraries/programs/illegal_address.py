"""In `bug`, a reduction reads far past its tensor, and the error surfaces two calls later."""

import sys

from aten_bugs import N, blob, ones

owner = ones(N)
view = blob(owner, 1 << 28 if sys.argv[1] == "bug" else N)
total = view.sum()  # <- culprit
assert (total + 1).item() == N + 1

"""Runs a buggy kernel and its fix. Exits with 0 only if the bug is caught and the fix is quiet."""

import sys
from pathlib import Path

import numpy as np

import cucatch


def run(sanitizer: cucatch.Sanitizer, kernel: str, n: int = 1000) -> list[cucatch.Violation]:
    blur = sanitizer.load(Path(__file__).with_name("blur.cu")).get_function(kernel)
    signal = sanitizer.malloc(4 * n)
    result = sanitizer.malloc(4 * n)
    sanitizer.write(signal, np.arange(n, dtype=np.float32))
    blur((4,), (256,), (np.uint64(result), np.uint64(signal), np.int32(n)))
    return sanitizer.violations()


def main() -> int:
    with cucatch.Sanitizer() as sanitizer:
        found = run(sanitizer, "blur")
        after_fix = run(sanitizer, "blur_fixed")
    for violation in found + after_fix:
        print(f"\n{violation.render(sys.stdout)}\n")
    if [violation.kind for violation in found] != ["out-of-bounds"] or after_fix:
        print("The demo failed: it expected one out-of-bounds read in blur, and nothing else.")
        return 1
    print("cucatch caught the bug in blur, and found nothing wrong with blur_fixed.")
    return 0


if __name__ == "__main__":
    sys.exit(main())

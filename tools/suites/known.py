"""What other projects' tests are known to show."""

# Real bugs: a pattern for the report, up to its first source line. docs/checks.md describes them.
BUGS = (
    r"out-of-bounds: .* kernel _check_prominence_invalid\n",
    r"out-of-bounds: read .* kernel (knn|query_ball)_periodic\(",
    r"out-of-bounds: read .* local memory.*\n.*\n.*([ef])now = \1\[\+\+\1index\];",
    r"out-of-bounds: .*::test_dispatcher_cpointer_arguments::axpy",
    r"out-of-bounds: write .*::test_struct_model_type_arr::f",
    r"out-of-bounds: write of 128 bytes in shared .*::test_device_arch_specific::kernel",
)

# Tests whose outcome changes by design: a pattern for `file::test`, and what they assert.
_REUSE = "a freed block comes straight back"
CHANGES = {
    r"test_memory.py::TestAllocator.*::test_reuse_between_thread": _REUSE,
}

"""A proof that fails in part still spares a launch the checks that it covers."""

import pytest
from shim_harness import build_kernels

SOURCE = """
extern "C" __global__ void two(int *first, int *second, long long i, long long j) {
    first[i] = 1;
    second[j] = 2;
}
"""
PROGRAM = """
first, second = cu.malloc(16), cu.malloc(16)
for i, j in {}:
    cu.launch("two", 1, first, second, i, j)
print(cu.read(first, 4)[3], cu.read(second, 4)[3])
if not cu.is_real:
    twins = [cu.stand_in.objects[m][0] for m in sorted(cu.stand_in.modules)][1:]
    print([twin.count("st.local.b64 [__cucatch_noted") for twin in twins], file=sys.stderr)
"""


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two")
    (folder / "two.cu").write_text(SOURCE)
    build_kernels(folder, folder / "two.cu")
    return str(folder / "kernels.ptx")


@pytest.mark.parametrize(
    ("launches", "lines", "checks"),
    [
        ([(3, 3)], [], []),
        ([(4, 3), (3, 3), (5, 3)], [3], [1]),
        ([(4, 3), (3, 4)], [3, 4], [1, 2]),
    ],
)
def test_each_failure_meets_its_check(either_driver, backend, kernels, launches, lines, checks):
    done = either_driver.python(PROGRAM.format(launches), SHIM_TEST_PTX=kernels)
    assert [violation.frames[0].line for violation in done.violations] == lines, done
    assert done.stdout.split() == ["1", "2"]
    assert backend == "gpu" or f"{checks}\n" in done.stderr, done

"""cucatch.h, against a stand-in for the library that `cucatch run` loads."""

import shutil

import pytest
from nvcc_helpers import CUCATCH, run

PROGRAM = """
#include <cucatch.h>
int main(void) {
    for (int i = 0; i < 2; i++) cucatch_declare_allocation((void *)0x1000, 24);
    cucatch_release_allocation((void *)0x1000);
    return 0;
}
"""
LISTENER = """
#include <stdio.h>
void cucatch_declare_allocation(const void *p, size_t size) { printf("+%p %zu\\n", p, size); }
void cucatch_release_allocation(const void *p) { printf("-%p\\n", p); }
"""


@pytest.mark.parametrize(
    "compiler", ["cc -std=c99 -fno-pie -no-pie", "cc -O2 -fPIE -pie", "c++ -x c++ -O2"]
)
def test_calls_arrive_only_when_something_listens(compiler, tmp_path):
    if not shutil.which(compiler.split()[0]):
        pytest.skip(f"needs {compiler.split()[0]}")
    (tmp_path / "program.c").write_text(PROGRAM)
    (tmp_path / "listener.c").write_text(LISTENER)
    folder = run(*CUCATCH, "nvcc", "--cucatch-include-dir").stdout.strip()
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    run(*compiler.split(), *strict, f"-I{folder}", "program.c", "-o", "program", cwd=tmp_path)
    run("cc", "-shared", "-fPIC", "listener.c", "-o", "listener.so", cwd=tmp_path)
    assert run(tmp_path / "program").stdout == ""
    heard = run(tmp_path / "program", LD_PRELOAD=tmp_path / "listener.so").stdout
    assert heard == "+0x1000 24\n+0x1000 24\n-0x1000\n"

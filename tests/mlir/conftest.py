import shutil
import subprocess

import numpy as np
import pytest

import cucatch
from cucatch.frontends.mlir import parse_kernels
from cucatch.lowering.emit import emit_ptx


@pytest.fixture
def run(backend, tmp_path):
    def launch(text, arguments, block=(1,), grid=(1,), name="k", **options):
        path = tmp_path / "kernel.mlir"
        path.write_text(text)
        if backend == "sim" and shutil.which("ptxas"):
            (tmp_path / "kernel.ptx").write_text(emit_ptx(parse_kernels(text, str(path))))
            subprocess.run(["ptxas", "-O0", "kernel.ptx"], cwd=tmp_path, check=True)
        values = tuple(np.int64(a) if isinstance(a, int) else a for a in arguments)
        with cucatch.Sanitizer(backend=backend) as sanitizer:
            sanitizer.load(path).get_function(name)(grid, block, values, **options)
            return sanitizer.violations()

    return launch

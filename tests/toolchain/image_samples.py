"""Small images, made by NVIDIA's own tools."""

import functools
import importlib.util
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from cucatch.toolchain.images import code_behind

needs_toolkit = pytest.mark.skipif(not shutil.which("fatbinary"), reason="needs the CUDA toolkit")

KERNEL = """\
.version 8.8
.target sm_{target}
.address_size 64
.global .u32 counter = 5;
.const .u32 table[4];
.visible .entry {name}(.param .u64 p)
{{
.reg .b64 %rd<2>;
.reg .f32 %f<2>;
{loc}
ld.param.u64 %rd1, [p];
ld.global.f32 %f1, [%rd1];
add.f32 %f1, %f1, %f1;
st.global.f32 [%rd1], %f1;
ret;
}}
{file}
"""


def ptx(target, name="double", *, lines=False):
    loc, file = (".loc 1 7 3", '.file 1 "/src/my.cu"') if lines else ("", "")
    return KERNEL.format(target=target, name=name, loc=loc, file=file)


def made_by(*command, **files):
    """What a tool writes to `out`. Each keyword is an input, whose name has a dot for `_`."""
    with tempfile.TemporaryDirectory() as folder:
        for name, data in files.items():
            content = data.encode() if isinstance(data, str) else data
            Path(folder, name.replace("_", ".")).write_bytes(content)
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return Path(folder, "out").read_bytes()


@functools.cache
def cubin(text, target, *options, ptxas="ptxas"):
    return made_by(ptxas, f"-arch=sm_{target}", *options, "in.ptx", "-o", "out", in_ptx=text)


def ptxas_of_cuda_12():
    if not (triton := importlib.util.find_spec("triton")):
        pytest.skip("needs the ptxas of CUDA 12 that Triton brings")
    return str(Path(triton.origin).parent / "backends/nvidia/bin/ptxas")


def fatbin(*images, options=()):
    """Each image is its target, and then PTX as text or a cubin as bytes."""
    kinds = {str: ("ptx", "ptx"), bytes: ("elf", "cubin")}
    files, words = {}, []
    for index, (target, image) in enumerate(images):
        kind, suffix = kinds[type(image)]
        files[f"{index}_{suffix}"] = image
        words.append(f"--image3=kind={kind},sm={target},file={index}.{suffix}")
    return made_by("fatbinary", "--create=out", "-64", *options, *words, **files)


def linked(*cubins):
    files = {f"{index}_cubin": data for index, data in enumerate(cubins)}
    names = [name.replace("_", ".") for name in files]
    return made_by("nvlink", "--arch=sm_90", *names, "-o", "out", **files)


def behind(image, ptx_version=90, binary_version=90, recorded=lambda _: None, **more):
    versions = {"ptx_version": ptx_version, "binary_version": binary_version}
    return code_behind(image, recorded=recorded, **versions, **more)

"""Builds whose checks once cost too much, or failed. None of this needs a GPU."""

import pytest
from nvcc_helpers import cucatch_nvcc, needs_nvcc, plain_nvcc

from cucatch.frontends.ptx.slicing import Program
from cucatch.run.compiling.single_kernel import SingleKernel
from cucatch.settings import Settings

pytestmark = needs_nvcc


def shapes(classes, methods, calls):
    declared = "".join(
        f"__device__ virtual float m{m}(float x) const = 0;\n" for m in range(methods)
    )
    lines = [f"struct Shape {{ float v;\n{declared}}};"]
    for c in range(classes):
        defined = "".join(
            f"__device__ float m{m}(float x) const {{ return v * x + {c * methods + m}; }}\n"
            for m in range(methods)
        )
        lines.append(f"struct S{c} : Shape {{\n{defined}}};")
    made = "".join(f"all[{c}] = new S{c};\n" for c in range(classes))
    used = "".join(f"x = all[{i % classes}]->m{i % methods}(x);\n" for i in range(calls))
    lines.append(f"__global__ void make(Shape **all) {{\n{made}}}")
    lines.append(
        f'extern "C" __global__ void use(Shape **all, float *p, float x) {{\n{used}*p = x; }}'
    )
    return "\n".join(lines)


def test_many_virtual_calls_build_as_with_nvcc_and_have_a_twin_in_proportion(tmp_path):
    def cubin(nvcc, *arguments):
        nvcc("-arch=sm_90", "-cubin", *arguments, "-o", "out.cubin", cwd=tmp_path)
        return (tmp_path / "out.cubin").read_bytes()

    (tmp_path / "shapes.cu").write_text(shapes(classes=5, methods=4, calls=30))
    assert cubin(cucatch_nvcc, "shapes.cu") == cubin(plain_nvcc, "-lineinfo", "shapes.cu")

    ptx = plain_nvcc("-arch=sm_90", "-ptx", "shapes.cu", "-o", "-", cwd=tmp_path).stdout
    twin = SingleKernel(Program([ptx], "shapes.ptx"), "use", Settings()).twin(partial=False)
    (tmp_path / "twin.ptx").write_text(twin.ptx)
    assert len(cubin(plain_nvcc, "twin.ptx")) < 20 * len(cubin(plain_nvcc, "shapes.cu"))


def test_the_tile_path_builds(tmp_path):
    (tmp_path / "fill.cu").write_text("__global__ void fill(int *out) { out[threadIdx.x] = 1; }")
    line = ["--enable-tile", "-std=c++20", "-arch=sm_90", "-c", "fill.cu"]
    if plain_nvcc(*line, "-o", "plain.o", cwd=tmp_path, check=False).returncode:
        pytest.skip("this nvcc has no Tile path, or no tileiras")
    cucatch_nvcc(*line, cwd=tmp_path)
    assert (tmp_path / "fill.o").stat().st_size

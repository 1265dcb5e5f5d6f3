"""What `cucatch launch` does with a kernel's signature, and with whole programs."""

import json
from pathlib import Path

import numpy as np
import pytest

from cucatch.cli.main import main
from cucatch.errors import CucatchError
from cucatch.frontends import cuda

KERNELS = """#include <cuda_bf16.h>
struct Span { char tag; float* data; short n; };
struct Job { Span in; int* out[2]; double by; };
__global__ void twice(float* x) { x[threadIdx.x] *= 2; }
__global__ void job(Job j) { j.out[1][threadIdx.x] = j.in.data[j.in.n] * j.by + j.in.tag; }
__global__ void spans(const Span* s, int i) { s[1].data[i] = s[1].n; }
__global__ void rows(float** r) { r[1][0] = r[0][1]; }
__global__ void brain(__nv_bfloat16* y, const __nv_bfloat16* x, __nv_bfloat16 last) {
    y[0] = x[1], y[1] = last;
}
struct Empty {};
struct Filter { float* out; float w[2][32]; union { int i; float f; }; union { int* p; long n; }; };
__global__ void filter(Filter f, Empty) { *f.out = f.w[1][31] + f.f + f.n; }
__global__ void sizes(size_t* n, int2 pair) {}
namespace ns {
template <typename T, size_t N = 4>
__global__ void __launch_bounds__(32) fill(T* x, const T v = T()) {
    x[N] = v;
}
template __global__ void fill<int>(int*, int);
}
enum Mode { ON };
template <class T, bool B, Mode M> __attribute__((used)) __global__ void never(T* x) { *x = B; }
"""
PROGRAM = """#include <iostream>
#include <vector>
#include "beside.h"
namespace {
template <class T> __global__ void shift(T* x, int by) { x[threadIdx.x + by] = SEVEN; }
}
int main() {
    std::vector<float> host(4);
    float* x;
    cudaMalloc(&x, 16);
    shift<<<1, 4>>>(x, 0);
    std::cout << "host code ran";
}
"""
JOB = "{{1, f32[3]=(4,5,6), 2}, null, i32[1], 1.5}"


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    path = tmp_path_factory.mktemp("signatures") / "k.cu"
    path.write_text(KERNELS)
    return path


@pytest.fixture
def launch(capsys, backend):
    def run(*arguments):
        status = main(["launch", *map(str, arguments), "--backend", backend])
        return status, "".join(capsys.readouterr())

    return run


def test_a_wrong_buffer_is_refused_unless_it_is_meant(launch, kernels, tmp_path):
    np.save(file := tmp_path / "x.npy", np.ones(2))
    for buffer in ("f64[2]=1", file):
        status, said = launch(kernels, "twice", buffer)
        assert status == 2 and "argument 0 (x) of kernel twice(float*)" in said
        assert "float64" in said and "f32[...]" in said and "--no-check-types" in said
        assert launch(kernels, "twice", buffer, "--no-check-types")[0] == 0


def test_the_element_is_in_both_reports(launch, kernels):
    status, said = launch(kernels, "twice", "f32[2]", "--block", 3)
    assert status == 1 and "x[2], of type float" in said and "(offset +8)" in said
    report = json.loads(launch(kernels, "twice", "f32[2]", "--block", 3, "--json")[1])
    element = {"name": "x", "type": "float", "indices": [2], "shape": []}
    assert report["violations"][0]["element"] == element


def test_a_struct_that_holds_pointers(launch, kernels, tmp_path):
    saved = tmp_path / "out.npy"
    status, said = launch(kernels, "job", JOB, "--print", 0, "--save", f"0.2={saved}")
    assert status == 0 and said.endswith("argument 0.0.1: [4. 5. 6.]\nargument 0.2: [10]\n")
    assert np.load(saved).tolist() == [10]
    status, said = launch(kernels, "job", JOB, "--block", 2)
    assert status == 1 and "j.out[1][1], of type int" in said and "'i32[1]'" in said


def test_a_struct_of_plain_ptx_is_laid_out_from_its_members(launch, kernels):
    ptx = kernels.with_suffix(".ptx")
    ptx.write_text(cuda.compile_source(KERNELS, str(kernels)))
    typed = "{{i8=1, f32[3]=(4,5,6), i16=2}, null, i32[1], f64=1.5}"
    assert launch(ptx, "job", typed, "--print", "0.2")[1].endswith("argument 0.2: [10]\n")
    assert "write each scalar like i32=5" in launch(ptx, "job", JOB)[1]
    assert "takes 48 bytes, but the struct" in launch(ptx, "job", "{null}")[1]


def test_pointers_to_structs_and_tables(launch, kernels):
    spans = "&{{0, null, 0}, {0, f32[2], 9}}"
    assert launch(kernels, "spans", spans, 1, "--print", 0)[1].endswith("0.1.1: [0. 9.]\n")
    assert launch(kernels, "spans", spans, 2)[0] == 1
    assert launch(kernels, "rows", "&{f32[2]=3, f32[1]}", "--print", "0.1")[1].endswith("[3.]\n")


def test_arrays_unions_and_empty_structs(launch, kernels):
    members = "{f32[1], f32[64]=iota, f32=0.5, null}"
    status, said = launch(kernels, "filter", members, "{}", "--print", 0)
    assert status == 0 and "argument 0.0: [63.5]" in said


@pytest.mark.parametrize("last", ["bf16=3", "3", "3.001"])
def test_bfloat16(launch, kernels, last):
    said = launch(kernels, "brain", "bf16[2]", "bf16[2]=0,1.5", last, "--print", 0)[1]
    assert said.endswith("argument 0: [1.5 3. ]\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["job", "{1, f32[3]}"], "has 6 members (char j.in.tag, float* j.in.data, short j.in.n,"),
        (["job", JOB.replace("f32", "f64")], "(j.in.data) of kernel job(Job) has type float*"),
        (["job", JOB.replace("1.5", "i64=1")], "(j.by) of kernel job(Job) is of type double"),
        (["job", JOB.replace("1.5", "f64[1]")], "but was given the buffer f64[1]"),
        (["job", JOB.replace("{1,", "{1.5,")], "is of type char, but was given 1.5"),
        (["job", JOB, "--save", "0=x.npy"], "save one of 0.0.1, 0.2"),
        (["job", "{1,"], "one quoted word"),
        (["job", "f32[4]"], "write a struct as {MEMBER, ...}"),
        (["spans", "{0, null, 0}", 0], "write &{...}"),
        (["filter", "{null, f64[64], i32=0, null}", "{}"], "is of type float, but was given f64"),
        (
            ["filter", "{null, f32[64], 1, null}", "{}"],
            "type union, but was given 1: write it with",
        ),
        (["sizes", "f32[1]", "{1, 2}"], "give it u64[...]"),
        (["sizes", "u64[1]", "i32[2]=1,2"], "write a struct as {MEMBER, ...}"),
        (["rows", "f32[2,2]"], "give it '&{BUFFER, ...}'"),
        (["brain", "f16[2]", "bf16[2]", 0], "give it bf16[...]"),
        (["twice", "bf16[2]"], "one of bfloat16"),
        (["twice", "bf16=1e39"], "out of bounds for bfloat16"),
        (["ns::fill<double, 2>"], "template __global__ void ns::fill<double, 2>(double* x, const"),
        (["fill<char>"], "it has ns::fill<int, 4ul>"),
        (["never"], "template __global__ void never<float, true, M>(float* x);"),
    ],
)
def test_bad_use_says_what_to_do(launch, kernels, arguments, message):
    status, said = launch(kernels, *arguments)
    assert status == 2 and message in said


def test_the_advised_instantiation_works(launch, tmp_path):
    (tmp_path / "k.cuh").write_text(KERNELS[KERNELS.index("namespace") :])
    source = tmp_path / "k.cu"
    start = '#include <cstdint>\n#include "k.cuh"\ntypedef double real;\n'
    source.write_text(start)
    arguments = (
        "double, 2",
        "double",
        "unsigned",
        "std::uint8_t",
        "int64_t, 1",
        "float*",
        "real, 3",
    )
    kernels = [f"ns::fill<{listed}>" for listed in arguments]
    advice = [launch(source, kernel)[1].splitlines()[-1] for kernel in kernels]
    source.write_text(start + "\n".join(advice))
    for kernel in kernels[:-1]:
        assert launch(source, kernel, "u8[40]", 1)[0] == 0
    said = launch(source, kernels[-1])[1]
    assert "ns::fill<double, 3ul>" in said and said.endswith("so use one of those names\n")


def test_a_whole_program(launch, tmp_path, monkeypatch):
    (folder := tmp_path / "my, $ядро").mkdir()
    (folder / "beside.h").write_text("#include <string>\n#define SEVEN 7\n")
    (folder / "app.cu").write_text(PROGRAM)
    monkeypatch.chdir(tmp_path)
    source = Path(folder.name, "app.cu")
    status, said = launch(source, "shift<float>", "f32[2]", 1, "--block", 2, "--print", 0)
    assert status == 1 and f"at         {source}:5\n" in said and "x[2], of type float" in said
    assert said.endswith("argument 0: [0. 7.]\n") and "host code ran" not in said


def test_errors_of_a_whole_program(monkeypatch, tmp_path):
    code = "int main() { cudaDeviceSynchronize(); }\n__global__ void k() { oops; }"
    with pytest.raises(CucatchError, match=r'^k\.cu:2: compile error: identifier "oops"'):
        cuda.compile_source(code, "k.cu", architecture=75)
    with pytest.raises(CucatchError, match=r'^k\.cu:2: compile error: identifier "oops"'):
        cuda.compile_source(code.replace("main", "helper"), "k.cu", architecture=75)
    monkeypatch.setenv("CUCATCH_NVCC", str(tmp_path / "absent"))
    with pytest.raises(CucatchError, match=r"(?s)^k\.cu:1: .*need nvcc, but CUCATCH_NVCC"):
        cuda.compile_source(code, "k.cu")

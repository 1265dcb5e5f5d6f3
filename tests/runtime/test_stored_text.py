"""Writing files, storing manifests, and compiling CUDA C++."""

import os

import numpy as np
import pytest

from cucatch import CucatchError, Sanitizer, manifest_io, textio
from cucatch.frontends.cuda import compile_source
from cucatch.frontends.cuda_headers import standard_headers
from cucatch.manifest import (
    FORMAT_VERSION,
    Frame,
    Kernel,
    Manifest,
    MemoryObject,
    Parameter,
    Pointer,
    Proof,
    Site,
    Status,
)

NASTY = 'a\n*/ "\\ \udcff дом.cu'
MANIFEST = Manifest(
    7,
    "tagged",
    (
        Kernel(
            "k",
            "k__cucatch",
            None,
            (Parameter("p", 0, 8, "u64"),),
            (Pointer(0, 0, True, False, True),),
            Proof(((0, -5, 0),), (0,), ((0, (0,)),), True),
            True,
            False,
        ),
    ),
    (Site("k", "read", "global", "ld", (Frame(NASTY, 1, 2),), Status.LAUNCH, NASTY, 0),),
    (MemoryObject("tile", "shared", None),),
)


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    target, link = tmp_path / "out", tmp_path / "link"
    target.touch(0o640)
    link.symlink_to(target)
    textio.write_atomically(link, "old")
    monkeypatch.setattr(os, "replace", fail)
    with pytest.raises(CucatchError, match="cannot write it: no space"):
        textio.write_atomically(target, "new")
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("old", 0o640)
    assert sorted(os.listdir(tmp_path)) == ["link", "out"]


def test_a_manifest_travels_in_one_comment():
    comment = manifest_io.embed(MANIFEST)
    assert comment.isascii() and comment.isprintable() and "*" not in comment
    assert manifest_io.extract(f".version 8.0\n{comment}\nret;", "f") == MANIFEST
    assert manifest_io.extract(".version 8.0", "f") is None
    with pytest.raises(CucatchError, match=r"^f: .*damaged"):
        manifest_io.extract(comment[:-20], "f")
    with pytest.raises(CucatchError, match=r"^f: .*newer cucatch"):
        manifest_io.extract(comment.replace(f" {FORMAT_VERSION} ", " 999 "), "f")


def test_standard_headers_and_nvcc_options():
    includes = "".join(f"#include <{name}>\n" for name in (*standard_headers(), "cuda_runtime.h"))
    body = """using namespace std;
    __global__ void k(float* p, std::uint32_t n) {
        assert(n < UINT32_MAX);
        *p = std::min(sqrt(p[1]), FLT_MAX) + std::numeric_limits<float>::min() + M_PI * SCALE;
        std::printf("%d", min(1, 2));
    }"""
    ptx = compile_source(
        includes + body, "my kernel.cu", ["-O3", "-arch", "sm_80", "-D", "SCALE=2"]
    )
    assert ".target sm_80" in ptx and '"my kernel.cu"' in ptx


def test_a_folder_whose_name_is_not_utf8_keeps_its_source_lines(tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    header = "__device__ void put(int* p, int i) {\np[i] = 1;\n}"
    (folder / "put.cu").write_text(header, "utf-8-sig")
    (folder / "k.cu").write_text(
        '#include "put.cu"\n__global__ void k(int* p, int i) { put(p, i); }'
    )
    with Sanitizer(backend="sim") as sanitizer:
        kernel = sanitizer.load(folder / "k.cu").get_function("k")
        kernel((1,), (1,), (np.zeros(4, np.int32), np.int32(3)))
        assert sanitizer.violations() == []
        kernel((1,), (1,), (np.zeros(4, np.int32), np.int32(4)))
        [found] = sanitizer.violations()
    assert (found.file, found.line) == (str(folder / "put.cu"), 2)
    assert "p[i] = 1;" in str(found)


def test_source_that_needs_a_newer_gpu_gets_one():
    code = "__global__ void k(int* p) { *p = __reduce_add_sync(~0u, *p); }"
    assert ".target sm_90" in compile_source(code, "k.cu")

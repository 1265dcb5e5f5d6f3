"""Input as people save it: CUDA source as its bytes, and everything else as text."""

import io
import json
import os
import subprocess
import sys

import numpy as np
import pytest

from cucatch import CucatchError, Sanitizer, textio
from cucatch.cli import opt
from cucatch.cli.main import main
from cucatch.frontends.cuda import compile_source

MARK = b"\xef\xbb\xbf"
TEXT = "// é\nret;\n"
KERNEL = b'extern "C" __global__ void put(char* out) {\n%s\n}\n'
CONTINUED = b"out[0] = 1; // %s\\\nout[1] = 2;"
SPELL = b'const char word[] = "%s";\nfor (int i = 0; i < sizeof word; i++) out[i] = word[i];'


def run_put(size, path=None, **keywords):
    out = np.zeros(size, np.uint8)
    with Sanitizer(backend="sim") as sanitizer:
        sanitizer.load(path, **keywords).get_function("put")((1,), (1,), (out,))
        return out.tolist(), sanitizer.violations()


@pytest.fixture(params=["file", "header", "bytes", "str"])
def given(request, tmp_path):
    """The arguments with which `load` gets some source by one route."""

    def arguments(source):
        if request.param in ("bytes", "str"):
            return {"code": source if request.param == "bytes" else textio.verbatim(source)}
        (path := tmp_path / "saved.cu").write_bytes(source)
        if request.param == "header":
            (path := tmp_path / "main.cu").write_text('#include "saved.cu"\n')
        return {"path": path}

    return arguments


@pytest.mark.parametrize("mark", [b"", MARK], ids=["plain", "marked"])
@pytest.mark.parametrize("word", [b"\x82\xa0", b"caf\xe9", "é".encode()])
def test_a_literal_keeps_its_bytes(given, mark, word):
    source = given(mark + KERNEL % (SPELL % word))
    assert run_put(len(word) + 1, **source) == ([*word, 0], [])
    [found] = run_put(len(word), **source)[1]
    assert (found.line, found.offset) == (3, len(word)) and "out[i] = word[i];" in str(found)


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
@pytest.mark.parametrize("last", [b"\xe9", b"\x95"], ids=["latin-1", "half of a shift-jis"])
def test_a_backslash_continues_a_comment_whatever_is_before_it(given, ending, last):
    source = (KERNEL % (CONTINUED % last)).replace(b"\n", ending)
    assert run_put(1, **given(source)) == ([1], [])
    [found] = run_put(1, **given(source.replace(b"\\", b"")))[1]
    assert found.line == 3 and "| out[1] = 2;" in str(found)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ((KERNEL % b"").decode().encode("utf-16"), ":1: .*UTF-16: save it as UTF-8"),
        (KERNEL % b"out[0] = 1; // a\rout[1] = 2;", ":2: .*lone carriage return"),
        (b"// all of it\r" + (KERNEL % b"").replace(b"\n", b"\r"), ":1: .*lone carriage return"),
        (KERNEL % b"" + b"\0 int lost;", ":4: .*NUL byte"),
    ],
    ids=["utf-16", "one cr", "cr", "nul"],
)
def test_what_nvrtc_would_cut_or_change_is_refused(given, source, message):
    with pytest.raises(CucatchError, match=rf"^(\S*saved\.cu|<code>\S*){message}"):
        run_put(2, **given(source))


def test_a_string_that_is_no_text_is_refused():
    with pytest.raises(CucatchError, match=r"^<code>:2: .*surrogate"):
        run_put(1, code="\n// \ud800\n")


def test_the_commands_pass_bytes_on(tmp_path, capsys, monkeypatch):
    source = KERNEL % (CONTINUED % b"\xe9") + b'__device__ char word[] = "\x82\xa0";'
    (path := tmp_path / "k.cu").write_bytes(source)
    assert main(["launch", str(path), "put", "u8[1]", "--backend=sim"]) == 0
    capsys.readouterr()
    assert main(["instrument", str(path), "--explain", "--json"]) == 0
    [line] = json.loads(capsys.readouterr().out)["lines"]
    assert (line["line"], line["source"]) == (2, "out[0] = 1; // \ufffd\\")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(source)))
    for arguments in ([str(path)], ["--frontend=cu"]):
        assert opt.main([*arguments, "-t", "ptx"]) == 0
        ptx = capsys.readouterr().out
        assert "{130, 160" in ptx and ptx.count("st.global") == 1


def test_marked_headers_are_found_as_any_others(tmp_path):
    (folder := tmp_path / "include" / "lib").mkdir(parents=True)
    (folder / "put.h").write_bytes(MARK + b'#pragma once\n#include "value.h"\n' + KERNEL % b"V;")
    (folder / "value.h").write_bytes(MARK + b"#define V *out = FIRST\n")
    (folder / "first.h").write_bytes(MARK + b"#define FIRST 7\n")
    (folder / "windows.h").write_text("// not for this platform\n", "utf-16")
    code = """#include <lib/put.h>
    #include "lib/../lib/put.h"
    #ifdef _WIN32
    #include "lib/windows.h"
    #endif"""
    options = ["-I", str(folder.parent), "-include", str(folder / "first.h")]
    assert run_put(1, code=code, options=options) == ([7], [])


@pytest.mark.parametrize(
    "code",
    ['#include "a/outer.h"\n#include "value.h"', '#define NAME "a/value.h"\n#include NAME'],
    ids=["two of one name", "named by a macro"],
)
def test_a_mark_that_cannot_be_skipped_is_named(tmp_path, code):
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "outer.h").write_text('#include "value.h"\n')
    (tmp_path / "a" / "value.h").write_bytes(MARK + b"#define A 1\n")
    (tmp_path / "value.h").write_text("#define B 2\n")
    with pytest.raises(CucatchError, match=r"a/value\.h:1: .*byte order mark"):
        compile_source(code, str(tmp_path / "k.cu"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_text_is_read_by_its_mark(encoding, ending):
    text = "\ufeff" + TEXT.replace("\n", ending)
    assert textio.input_text(text.encode(encoding), "f") == TEXT
    assert textio.input_text(f"{text}\0".encode(encoding), "f") == TEXT


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b" \n", "empty"),
        (b"\x7fELF\x02\x01\x01\x41", "cubin.*nvcc -ptx"),
        (b"\x7fELF\x02\x01\x01\x00", "ELF binary.*cuobjdump -ptx"),
        (b"P\xedU\xba", "fatbin"),
        (b"abcdefgh\0ij", "binary"),
        (TEXT.encode("utf-16-le"), "save it as UTF-8"),
    ],
)
def test_what_is_not_text_is_refused(data, cause):
    with pytest.raises(CucatchError, match=f"^f.ptx.*{cause}"):
        textio.input_text(data, "f.ptx")


def test_ptx_leads_to_the_line_that_nvcc_counted(tmp_path):
    """nvcc ends lines at a CR and skips a NUL, and this file's name is not UTF-8."""
    source = tmp_path / os.fsdecode(b"caf\xe9.cu")
    source.write_bytes(KERNEL % b"// \x95\\\0 \f\r\r\nout[1] = 2; // \xe9")
    ptx = compile_source(KERNEL % b"\n\nout[1] = 2;", str(source))
    [found] = run_put(1, code=ptx)[1]
    assert (found.file, found.line) == (str(source), 4) and "| out[1] = 2;" in str(found)


def test_the_framework_hooks_need_no_decoder():
    script = """import sys
sys.modules["webencodings"] = None
from cucatch.integrations.cupy import kernels as cupy_kernels
from cucatch.integrations.numba import kernels as numba_kernels
from cucatch.integrations import triton as triton_kernels
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)

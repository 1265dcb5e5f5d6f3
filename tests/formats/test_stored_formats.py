"""Files that an earlier build wrote still work. docs/contributing.md says what to do if not."""

import json

import numpy as np
import pytest
from store_formats import STORED

import cucatch
from cucatch.cli import opt
from cucatch.run.supervisor.suppressions import read_suppressions
from cucatch.runtime import report_json
from cucatch.runtime.details import Element


@pytest.mark.parametrize(
    "name", ["report.json", "report_with_reached.json", "report_with_element.json"]
)
def test_report(name):
    text = (STORED / name).read_text()
    [found], summary = report_json.from_json(text)
    assert (found.kind, found.kernel) == ("out-of-bounds", "fill")
    assert (found.file, found.line, found.source) == ("kernels.cu", 5, "out[i] = i;")
    assert (found.offset, found.allocation.size, found.thread) == (400, 400, (4, 0, 0))
    assert summary == {"checked": 1}
    assert found.element == (Element("out", "int", (100,)) if "element" in name else None)
    # Fields may be added, but readers rely on those that are there.
    assert report_json.to_document(found).keys() >= json.loads(text)["violations"][0].keys()


def test_report_of_a_race():
    text = (STORED / "report_with_reuse.json").read_text()
    [found], _ = report_json.from_json(text)
    assert (found.kind, found.stream) == ("use-after-free", "stream 0x10")
    assert (found.reuse.stream, found.reuse.kernel) == ("the default stream", "fill")
    assert (found.reuse.allocation.size, found.reuse.host_stack) == (400, found.host_stack)
    assert "reused in  the default stream, by kernel fill" in str(found)
    assert report_json.to_document(found).keys() >= json.loads(text)["violations"][0].keys()


def test_suppressions():
    [found], _ = report_json.from_json((STORED / "report.json").read_text())
    rules = read_suppressions(str(STORED / "known.supp"))
    assert [rule.matches(found) for rule in rules] == [True, True, False]


def test_checked_ptx_of_an_older_format_is_refused_with_advice():
    with cucatch.Sanitizer(backend="sim") as s, pytest.raises(cucatch.CucatchError) as refusal:
        s.load(STORED / "checked.ptx")
    assert "an older cucatch (format 1" in str(refusal.value)


@pytest.mark.parametrize("name", ["hoisted.mlir", "sealed.mlir"])
def test_stored_ir_still_proves_and_catches(name, tmp_path):
    path, stored = tmp_path / "resumed.ptx", STORED / name
    assert opt.main([str(stored), "--merge-checks", "-t", "ptx", "-o", str(path)]) == 0
    with cucatch.Sanitizer(backend="sim") as s:
        module = s.load(path)
        fill, follow = module.get_function("fill"), module.get_function("follow")
        out, table = s.malloc(400), s.malloc(8)
        s.write(table, np.uint64(out))
        fill((1,), (32,), (np.uint64(out), 100))
        follow((1,), (1,), (np.uint64(table), 99))
        assert s.violations() == [] and s.statistics.proved == 1
        assert s.read(out, np.int32, 100).tolist() == [*range(99), 7]

        fill((1,), (32,), (np.uint64(out), 101))
        s.free(out)
        follow((1,), (1,), (np.uint64(table), 0))
        found = [(v.kind, v.line, v.offset) for v in s.violations()]
        assert found == [("out-of-bounds", 5, 400), ("use-after-free", 10, 0)]

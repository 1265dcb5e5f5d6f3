"""What a front end states about parameters reaches the manifest, and elements reach reports."""

import pytest

from cucatch import manifest_io
from cucatch.compiler import instrument, reprint
from cucatch.errors import InputError
from cucatch.runtime import report_json
from cucatch.runtime.details import Allocation, Element, Kind
from cucatch.runtime.violation import Violation
from cucatch.signatures import DYNAMIC, Declared, comment, number, pointer_to

PTX = """.version 7.3
.target sm_75
.address_size 64
.visible .entry k(.param .u64 a, .param .u64 n) { ret; }
"""
DECLARED = (
    Declared('größe\n"*/', pointer_to(number("bf16"), "memref<?x4xbf16>", (DYNAMIC, 4))),
    Declared("n", number("index")),
)


def test_a_signature_travels_into_the_manifest():
    checked = instrument(reprint(PTX + comment("k", DECLARED), "k.ptx"), "k.ptx")
    assert checked.manifest.kernels[0].declared == DECLARED
    assert manifest_io.extract(checked.ptx, "k.ptx") == checked.manifest


@pytest.mark.parametrize("stated", [DECLARED[:1], (DECLARED[0], Declared("n", number("i32")))])
def test_a_signature_that_does_not_fit_is_dropped(stated):
    assert instrument(PTX + comment("k", stated), "k.ptx").manifest.kernels[0].declared == ()


@pytest.mark.parametrize("damage", [("]]]", "]"), ('"bf16",null', '"f7",null'), ('"k"', "[]")])
def test_a_damaged_signature_is_refused(damage):
    with pytest.raises(InputError, match=r"k\.ptx:5: this signature comment is damaged"):
        instrument(PTX + comment("k", DECLARED).replace(*damage), "k.ptx")


def violation(offset, element):
    allocation = Allocation(1 << 20, 64)
    address = allocation.base + offset
    return Violation(Kind.OUT_OF_BOUNDS, "read", address, 4, allocation=allocation, element=element)


def test_an_element_is_shown_and_stored():
    found = violation(80020, Element("x", "float", (20005,)))
    assert "element    x[20005], of type float\n  address" in str(found)
    assert report_json.from_json(report_json.to_json([found]))[0] == [found]


def test_an_index_outside_its_extent_may_be_inside_the_allocation():
    text = str(violation(16, Element("a", "f32", (0, 4), (4, 4))))
    assert "a[0, 4] of 4 x 4, of type f32" in text
    assert "index 4 is outside dimension 1, whose extent is 4" in text
    assert "dimension 0" not in text and "past the end" not in text

"""Holds the shim's files to their layers. Each calls only what it includes, so includes tell."""

import re
from graphlib import TopologicalSorter

from cucatch.run.shim.build import LAYERS, SOURCES

TEXTS = {str(path.relative_to(SOURCES)): path.read_text() for path in SOURCES.rglob("*.[ch]")}


def part_of(file):
    """A header and the source beside it are one part."""
    return file.rpartition(".")[0]


def includes():
    for file, text in TEXTS.items():
        for included in re.findall(r'^#include "(.+)"', text, re.MULTILINE):
            if included != "layout.h" and part_of(included) != part_of(file):
                yield file, included


def test_each_file_is_in_a_layer():
    assert {file.partition("/")[0] for file in TEXTS} == set(LAYERS)


def test_no_file_includes_a_higher_layer():
    def height(file):
        return LAYERS.index(file.partition("/")[0])

    assert [pair for pair in includes() if height(pair[1]) > height(pair[0])] == []


def test_no_files_include_each_other_in_a_circle():
    parts = TopologicalSorter()
    for file, included in includes():
        parts.add(part_of(file), part_of(included))
    assert next(parts.static_order()).startswith("base/")  # a circle raises, and is named


def test_no_file_declares_what_another_defines():
    declaration = r"^(?!static|typedef|PYTHON_API)\w[\w *]*[ *](\w+)\([^{};]*\)[^{};]*;"
    variable = r"^extern [^(;]*?(?:\(\*)?(\w+)(?:\[\w+\]|\)\(.*\))?;"
    declared = [
        (file, name)
        for file, text in TEXTS.items()
        for pattern in (declaration, variable)
        for name in re.findall(pattern, text, re.MULTILINE)
        if not name.startswith("__")  # the compiler's and the linker's
    ]

    def is_defined_beside(file, name):
        definition = rf"^(?!extern)\w[^;{{=\n]*\b{name}\b(\([^;{{]*\) {{|[^(\n]*;|\)\(.*;)"
        return re.search(definition, TEXTS.get(f"{part_of(file)}.c", ""), re.MULTILINE)

    assert len(declared) > 200
    assert [pair for pair in declared if not is_defined_beside(*pair)] == []

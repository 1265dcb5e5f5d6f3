"""What a kernel's parameters are where no front end has said: from its name, and its source's text.

Neither resolves a typedef or knows a struct, so only the language's and CUDA's types are known.
"""

from __future__ import annotations

import functools
import re

from cucatch import signatures
from cucatch.manifest import Kernel
from cucatch.ptx_heads import parameter_counts
from cucatch.signatures import NUMBER_BYTES, Declared, Type
from cucatch.toolchain.demangle import demangle, plain_name

_SCALARS = {
    "bool": "bool",
    "char": "i8",
    "short": "i16",
    "int": "i32",
    "long": "i64",
    "long long": "i64",
    "float": "f32",
    "double": "f64",
    "size_t": "u64",
    **signatures.CUDA_NUMBERS,
    **{f"{u}int{bits}_t": f"{u or 'i'}{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)},
}
_VECTOR = re.compile(r"(u?)(char|short|int|long|longlong|float|double)([1-4])(?:_\d+a)?")
_PAIR = re.compile(r"(__half|__nv_bfloat16)2|(?:(?:cuda|std|thrust|c10)::[\w:]*)?complex<(\w+)>")
_QUALIFIER = re.compile(r"\b(?:const|volatile|restrict|__restrict(?:__)?|__grid_constant__)\b")
_INTEGER_WORDS = frozenset(("signed", "unsigned", "char", "short", "int", "long"))
_KEYWORDS = _INTEGER_WORDS | {"float", "double", "bool", "const", "__restrict__", "__restrict"}
_NO_TYPE = ("", "struct", "enum")  # what follows these is the type, not a name

_NOISE = re.compile(r'"(?:[^"\\\n]|\\.)*"|//[^\n]*|/\*.*?\*/', re.DOTALL)
_BRACKETED = r"\(((?:[^(){};]|\([^(){};]*\))*)\)"
_ATTRIBUTE = re.compile(
    rf"__(?:launch_bounds|cluster_dims|block_size|maxnreg|attribute)__\s*{_BRACKETED}"
)
_KERNEL = re.compile(rf"\b__global__\b[^(){{}};]*?(\w+)\s*{_BRACKETED}\s*[{{#]")
_NAMED = re.compile(r"(.*[\w>][\s*&]+)([A-Za-z_]\w*)\s*((?:\[[^]]*\]\s*)*)", re.DOTALL)
_MACRO = re.compile(r"^[ \t]*#\s*define\s+(\w+)", re.MULTILINE)


def declared_of(kernel: Kernel, source: str = "") -> tuple[Declared, ...]:
    """One for each parameter. `source` is the text that defines the kernel, if that is at hand."""
    if kernel.declared:
        return kernel.declared
    sizes = [parameter.size for parameter in kernel.parameters]
    read = {kernel.name: _read(kernel.name, len(sizes), source)}
    return signatures.fitting(read, kernel.name, sizes) or (Declared(),) * len(sizes)


def comments_from_source(source: str, ptx: str) -> str:
    """The `signatures.comment` of each kernel in PTX that was compiled from `source`."""
    return "".join(
        signatures.comment(kernel, _read(kernel, count, source))
        for kernel, count in parameter_counts(ptx).items()
    )


def without_noise(source: str) -> str:
    """Source without its comments, strings and kernels' attributes."""
    return _ATTRIBUTE.sub(" ", _NOISE.sub(" ", source))


def split_arguments(text: str) -> list[str]:
    """At the commas that are outside all brackets."""
    items, depth = [""], 0
    for character in text:
        depth += (character in "<([{") - (character in ">)]}")
        if character == "," and not depth:
            items.append("")
        else:
            items[-1] += character
    return [item.strip() for item in items] if text.strip() else []


def _read(kernel: str, count: int, source: str) -> tuple[Declared, ...]:
    """The source counts only if just one reading of it fits."""
    mangled = _mangled_types(kernel)
    if len(mangled) != count:
        mangled = [Type()] * count
    function = plain_name(kernel).partition("<")[0].rpartition("::")[2]
    definitions = _definitions(source).get(function, [])
    readings = {
        tuple(
            Declared(p.name, known if known.name else p.type)
            for p, known in zip(reading, mangled, strict=True)
        )
        for reading in (d if d is not None else [Declared()] * count for d in definitions)
        if len(reading) == count and all(map(_agree, (p.type for p in reading), mangled))
    }
    return readings.pop() if len(readings) == 1 else tuple(Declared("", t) for t in mangled)


def _agree(one: Type, other: Type) -> bool:
    if one.target and other.target:
        return _agree(one.target, other.target)
    return not (one.size and other.size) or (one.size, one.number) == (other.size, other.number)


def _mangled_types(kernel: str) -> list[Type]:
    text, depth = demangle(kernel).partition(")$")[0].removesuffix(")"), 1
    for index in reversed(range(len(text))):
        depth += (text[index] == ")") - (text[index] == "(")
        if not depth:
            return [_type(spelling) for spelling in split_arguments(text[index + 1 :])]
    return []


@functools.lru_cache(maxsize=8)  # a source is asked about for each kernel and each report
def _definitions(source: str) -> dict[str, list[list[Declared] | None]]:
    """By kernel. One that cannot be read is None, as it may be the one that was compiled."""
    source = without_noise(source)
    macros = set(_MACRO.findall(source))
    found: dict[str, list[list[Declared] | None]] = {}
    for name, parameters in _KERNEL.findall(source):
        texts = [text.partition("=")[0] for text in split_arguments(parameters)]
        is_plain = "#" not in parameters and "..." not in parameters and macros.isdisjoint(texts)
        reading = [_parameter(text, macros) for text in texts] if is_plain else None
        found.setdefault(name, []).append(reading)
    return found


def _parameter(text: str, macros: set[str]) -> Declared:
    if "(" in text:  # a pointer to arrays or to a function, or a macro's call
        return Declared()
    spelling, name, extents = text, "", ""
    named = _NAMED.fullmatch(text)
    if named and named[2] not in _KEYWORDS and _QUALIFIER.sub("", named[1]).strip() not in _NO_TYPE:
        spelling, name, extents = named.groups()
    if extents.count("[") > 1 or macros.intersection(re.findall(r"\w+", spelling)):
        spelling = ""
    return Declared("" if name in macros else name, _type(spelling + "*" * bool(extents)))


def _type(spelling: str) -> Type:
    bare = " ".join(_QUALIFIER.sub(" ", spelling).split())
    if bare.endswith(("*", "&")):
        return signatures.pointer_to(_type(bare[:-1]))
    if vector := _VECTOR.fullmatch(bare):
        item = "unsigned " * bool(vector[1]) + vector[2].replace("longlong", "long long")
        kind, count = _number(item), int(vector[3])
    elif pair := _PAIR.fullmatch(bare):
        kind, count = _number(pair[1] or pair[2]), 2
    else:
        kind, count = _number(bare), 1
    return Type(bare, count * NUMBER_BYTES.get(kind, 0), kind)


def _number(name: str) -> str:
    words = name.split()
    if not words or not _INTEGER_WORDS.issuperset(words):
        return _SCALARS.get(name, "")
    kind = _SCALARS.get(" ".join(w for w in words if w in ("char", "short", "long")) or "int", "")
    return kind.replace("i", "u") if "unsigned" in words else kind

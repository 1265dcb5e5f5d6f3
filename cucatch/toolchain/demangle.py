"""C++ names as their authors wrote them, through the system's C++ library where there is one."""

from __future__ import annotations

import ctypes
import functools
import re
from collections.abc import Callable

_LIBRARIES = ("libstdc++.so.6", "libc++abi.so.1", "libc++abi.dylib")
_MAX_LENGTH = 1 << 14  # the demangler recurses on the C stack
_ABI_TAG = re.compile(r"\[abi:[^\]]*\]")
_NUMBERED = re.compile(r"(.*)(\$\d+)")  # one of several that had the same private name


@functools.lru_cache(maxsize=4096)
def demangle(name: str) -> str:
    """`_Z1kPi` gives `k(int*)`. Anything that cannot be demangled is returned as it is."""
    if not name.startswith("_Z") or not name.isascii() or len(name) > _MAX_LENGTH:
        return name
    if copy := _NUMBERED.fullmatch(name):
        text = _demangler()(copy[1])
        return text + copy[2] if text else name
    return _demangler()(name) or name


def plain_name(name: str) -> str:
    """A function's demangled name without its result and parameters: `ns::k<float>`."""
    text = demangle(name)
    if text == name:
        return name
    text = text.replace("(anonymous namespace)::", "")
    depth = start = 0
    for index, character in enumerate(text):
        if depth == 0 and character == "(":
            return text[start:index]
        if depth == 0 and character == " ":
            start = index + 1
        depth += (character == "<") - (character == ">")
    return text[start:]


def without_tags(text: str) -> str:
    """A demangled name without Numba's ABI tags, which are long and change from run to run."""
    return _ABI_TAG.sub("", text).replace("::_3clocals_3e::", "::")


def lasting_name(mangled: str | None) -> str:
    """A kernel's plain name as it is in every run, or "" for no kernel."""
    return without_tags(plain_name(mangled or ""))


def spellings(mangled: str) -> list[str]:
    """The names by which a user may ask for a kernel, among them those that reports show."""
    readable = [demangle(mangled), plain_name(mangled)]
    return [mangled, *readable, *map(without_tags, readable)]


def kernel_name(name: str) -> str:
    """The plain name of a kernel, or of the one that a checked twin stands for."""
    return plain_name(name.partition("__cucatch")[0])


def variable_name(name: str) -> str:
    """A variable's own name, without the function that declares it."""
    text = demangle(re.sub(r"(_\$_\d+|\$\d+)$", "", name))
    return text.rpartition(")::")[2]


@functools.cache
def _demangler() -> Callable[[str], str | None]:
    for library in _LIBRARIES:
        try:
            function = ctypes.CDLL(library)["__cxa_demangle"]
            free = ctypes.CDLL(None).free
        except (OSError, AttributeError):
            continue
        function.restype = ctypes.c_void_p
        function.argtypes = (ctypes.c_char_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)
        free.argtypes = (ctypes.c_void_p,)
        return functools.partial(_call, function, free)
    return lambda name: None


def _call(
    function: Callable[..., int | None], free: Callable[[int], None], name: str
) -> str | None:
    address = function(name.encode(), None, None, None)
    if not address:
        return None
    text = ctypes.string_at(address).decode(errors="replace")
    free(address)
    return text

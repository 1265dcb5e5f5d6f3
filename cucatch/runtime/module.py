"""A loaded module, and finding its kernels by the names that users give them."""

from __future__ import annotations

import difflib
import re

from cucatch.errors import CucatchError, InputError
from cucatch.manifest import Kernel, Manifest
from cucatch.runtime.demangle import demangle, plain_name
from cucatch.runtime.device import DeviceModule
from cucatch.runtime.launch import Function
from cucatch.runtime.log import LoadedKernel
from cucatch.runtime.session import Session
from cucatch.runtime.sources import Sources

_LISTED_KERNELS = 8


class Module:
    """What `Sanitizer.load` returns."""

    def __init__(
        self,
        session: Session,
        name: str,
        code: DeviceModule,
        manifest: Manifest,
        sources: Sources,
        *,
        checked: bool,
    ) -> None:
        self.name = name
        self.manifest = manifest
        self._session = session
        self._code = code
        self._sources = sources
        self._checked = checked
        self._functions: dict[str, Function] = {}

    @property
    def kernels(self) -> list[str]:
        """The kernels' demangled names."""
        return [demangle(kernel.name) for kernel in self.manifest.kernels]

    def get_function(self, name: str) -> Function:
        """A kernel by its plain (`scale`, `ns::scale<float>`), demangled or mangled name."""
        if not isinstance(name, str):
            raise CucatchError(f"a kernel's name must be a string, not {name!r}")
        with self._session.lock:
            if name not in self._functions:
                kernel = self._find(name)
                if kernel.name not in self._functions:
                    loaded = LoadedKernel(kernel, self.manifest, self._sources)
                    function = Function(self._session, self._code, loaded, self._checked)
                    self._functions[kernel.name] = function
                self._functions[name] = self._functions[kernel.name]
            return self._functions[name]

    def _find(self, name: str) -> Kernel:
        spellings = [(kernel, _spellings(kernel.name)) for kernel in self.manifest.kernels]
        for exactness in zip(*(names for _, names in spellings), strict=True):
            pairs = zip(self.manifest.kernels, exactness, strict=True)
            matches = [kernel for kernel, spelling in pairs if spelling == name.replace(" ", "")]
            if len(matches) == 1:
                return matches[0]
            if matches:
                choices = "".join(f"\n  {demangle(kernel.name)}" for kernel in matches)
                raise InputError(f"the kernel name {name!r} is ambiguous; use:{choices}", self.name)
        raise InputError(f"no kernel is named {name!r}; {self._suggest(name)}", self.name)

    def _suggest(self, name: str) -> str:
        names = list(dict.fromkeys(plain_name(kernel.name) for kernel in self.manifest.kernels))
        if not names:
            return "it has no kernels (a template needs an explicit instantiation)"
        more = f" and {len(names) - _LISTED_KERNELS} more" if len(names) > _LISTED_KERNELS else ""
        close = difflib.get_close_matches(name, names, n=1)
        guess = f"did you mean {close[0]!r}? It" if close else "it"
        return f"{guess} has {', '.join(names[:_LISTED_KERNELS])}{more}"


def _spellings(mangled: str) -> tuple[str, ...]:
    """Ways to name a kernel, without spaces, from the most exact to the least."""
    full, plain = demangle(mangled), plain_name(mangled)
    bare = re.sub(r"<.*", "", plain)
    unqualified = bare.rpartition("::")[2]
    names = (mangled, full, full.removeprefix("void "), plain, bare)
    return tuple(
        n.replace(" ", "") for n in (*names, unqualified + plain[len(bare) :], unqualified)
    )

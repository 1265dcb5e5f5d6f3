"""A loaded module, and finding its kernels by the names that users give them."""

from __future__ import annotations

import difflib
import re

from cucatch.device import DeviceModule
from cucatch.errors import CucatchError, InputError
from cucatch.manifest import Kernel, Manifest
from cucatch.runtime import template_advice
from cucatch.runtime.launching import Function
from cucatch.runtime.log import LoadedKernel
from cucatch.runtime.session import Session
from cucatch.runtime.sources import Sources
from cucatch.toolchain.demangle import demangle, plain_name

_LISTED_KERNELS = 8
_INTEGER_SUFFIX = re.compile(r"\b(\d+)[ul]+\b")  # `k<256>` is demangled as `k<256u>`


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
        """A kernel by its plain (`scale`, `ns::scale<float>`), demangled or mangled name.

        Template arguments may use standard names such as `uint8_t` and `half`. For your own
        typedefs, constants and enums, use the name that the error message lists.
        """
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
        if kernel := self._match(name):
            return kernel
        instance = template_advice.instance_for(name, self._sources.text(self.name), self.name)
        # Its default arguments may have been left out.
        whole = [instance.name] if instance and not instance.is_example else []
        for written in (name, *whole):
            for spelling in (written, *template_advice.without_aliases(written)):
                if kernel := self._match(spelling):
                    return kernel
        function = name.removeprefix("void ").partition("<")[0].strip()
        siblings = (k.name for k in self.manifest.kernels if function in _spellings(k.name))
        others = [plain for plain in map(plain_name, siblings) if "<" in plain]
        if instance is None and "<" in name and (others or not self.manifest.kernels):
            instance = template_advice.Instance(name.removeprefix("void ").partition("(")[0])
        advice = instance.advice if instance else self._suggest(name)
        if instance and instance.is_written and others:
            advice = (
                "the compiler resolves typedefs, constants and enums, so use one of those names"
            )
        if others:
            advice = f"it has {', '.join(others[:_LISTED_KERNELS])}, and {advice}"
        raise InputError(f"no kernel is named {name!r}; {advice}", self.name)

    def _match(self, name: str) -> Kernel | None:
        kernels, wanted = self.manifest.kernels, name.replace(" ", "")
        for kernel in kernels:  # as `gpu.launch_func` names it
            own = kernel.scope and plain_name(kernel.name).removeprefix(f"{kernel.scope}::")
            if own and name.replace("@", "") == f"{kernel.scope}::{own}":
                return kernel
        for exactness in zip(*(_spellings(kernel.name) for kernel in kernels), strict=True):
            pairs = zip(kernels, exactness, strict=True)
            matches = [kernel for kernel, spelling in pairs if spelling == wanted]
            if len(matches) == 1:
                return matches[0]
            if matches:
                choices = "".join(f"\n  {demangle(kernel.name)}" for kernel in matches)
                raise InputError(f"the kernel name {name!r} is ambiguous; use:{choices}", self.name)
        return None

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
    names = (
        mangled,
        full,
        full.removeprefix("void "),
        plain,
        bare,
        unqualified + plain[len(bare) :],
    )
    unsuffixed = (_INTEGER_SUFFIX.sub(r"\1", name) for name in (plain, names[-1]))
    return tuple(n.replace(" ", "") for n in (*names, *unsuffixed, unqualified))

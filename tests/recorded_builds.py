"""Runs compilers with the shim preloaded, and says what reports would make of their records."""

import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from checked_programs import shared_cache

from cucatch.blame import users_frame
from cucatch.frontends.ptx.slicing import Program
from cucatch.integrations.variables import environment
from cucatch.run.compiling.single_kernel import SingleKernel
from cucatch.run.shim.build import shim_library
from cucatch.runtime.sources import Sources
from cucatch.settings import Settings
from cucatch.toolchain import builds
from cucatch.toolchain.cubin import Cubin


def shim_for(tmp_path_factory):
    return str(shim_library(shared_cache(tmp_path_factory)))


def folder_of(cache):
    return builds.builds_folder(environment({"CUCATCH_CACHE_DIR": str(cache)}))


class Facts(NamedTuple):
    code: object
    arguments: list
    elements: dict
    stores: dict  # each line's text, by its file's name and its number


def facts(folder, cubin):
    code, lined = builds.recorded(folder, cubin), builds.recorded_with_lines(folder, cubin)
    kernel = max(kernels_of(code), key=code.notes.__contains__)
    plain, single = (
        SingleKernel(Program(c.modules, c.name), kernel, Settings(), notes=c.notes)
        for c in (code, lined)
    )
    sites = single.manifest.sites
    assert [site.opcode for site in sites] == [site.opcode for site in plain.manifest.sites]
    frames = {users_frame(site.frames) for site in sites if site.action == "write"} - {None}
    sources, declared = Sources(lined.sources), plain.kernel.declared
    return Facts(
        code,
        [parameter.name for parameter in declared],
        {p.name: tuple(p.type.target[:2]) for p in declared if p.type.target},
        {(os.path.basename(f.file), f.line): sources.line(f.file, f.line) for f in frames},
    )


def machine_code(cubin):
    elf = Cubin(cubin).elf
    return {section.name: elf.content(section) for section in elf.sections(".text.")}


def assembled_again(code):
    """The machine code that ptxas makes of one module, with the options that were recorded."""
    with tempfile.TemporaryDirectory() as folder:
        [text], source = code.modules, Path(folder, "a.ptx")
        source.write_text(text)
        command = [code.assembler or "ptxas", f"-arch={code.target}", *code.options]
        command += ["-c"] * code.linked
        subprocess.run([*command, source, "-o", source.with_suffix(".cubin")], check=True)
        return machine_code(source.with_suffix(".cubin").read_bytes())


def kernels_of(code):
    return re.findall(r"\.entry\s+(\w+)", "".join(code.modules))

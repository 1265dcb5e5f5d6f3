"""What a cubin would tell the shim and the reports."""

import contextlib
import re
import struct

from cucatch.errors import CucatchError
from cucatch.integrations import plans
from cucatch.integrations.plan_format import PLAN_MAGIC
from cucatch.integrations.register_counts import registers_in_cubin
from cucatch.runtime.sources import Sources, users_frame


def facts(cubin):
    found = {"kernels": sorted(registers_in_cubin(cubin)), "arguments": [], "lines": []}
    found["elements"] = {}
    for match in re.finditer(re.escape(struct.pack("<I", PLAN_MAGIC)), cubin):
        with contextlib.suppress(CucatchError):  # locators start in the same way
            description = plans.describe(cubin[match.start() :])
            sources = Sources(description.sources)
            sites = description.manifest.sites if description.manifest else ()
            frames = {users_frame(site.frames) for site in sites if site.action == "write"} - {None}
            for kernel in description.manifest.kernels if description.manifest else ():
                found["arguments"].append([p.name for p in kernel.declared])
                pointers = (p for p in kernel.declared if p.type.target)
                found["elements"] |= {p.name: p.type.target[:2] for p in pointers}
            found["lines"] += sorted({sources.line(frame.file, frame.line) for frame in frames})
    return found

"""A device link that keeps the checked kernels and their plans, which no host code names."""

from __future__ import annotations

import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from cucatch.errors import CucatchError
from cucatch.integrations.prepare import first_line, warn_once
from cucatch.integrations.register_counts import registers_in_cubin, variables_in_cubin

_STRICT = ("-Werror", "--Werror", "--warning-as-error")


def link_with_checks(nvlink: str, options: Sequence[str], plain: bytes) -> bytes:
    """What replaces `plain`, which nvlink made with `options`. They name no output."""
    command = [nvlink, "--ignore-host-info", *(o for o in options if o not in _STRICT)]
    with tempfile.TemporaryDirectory(prefix="cucatch-") as folder:
        cubin, used = Path(folder, "checked.cubin"), Path(folder, "used.txt")
        try:
            try:
                return _link(command, cubin)
            except CucatchError:
                # Dead code need not link: it may call what is not there, or fill constant memory.
                if not registers_in_cubin(plain):
                    return plain
                used.write_text("\n".join(_live_parts(plain)), encoding="utf-8")
                return _link([*command, f"--options-file={used}"], cubin)
        except CucatchError as error:
            warn_once(f"linked kernels run unchecked: nvlink refuses them ({first_line(error)})")
            return plain


def _live_parts(plain: bytes) -> Iterator[str]:
    """nvlink keeps every name that contains one of these, so a kernel's name keeps its twins."""
    yield from (f"--kernels-used={name}" for name in registers_in_cubin(plain))
    yield from (f"--variables-used={name}" for name in ("__cucatch", *variables_in_cubin(plain)))


def _link(command: Sequence[str], cubin: Path) -> bytes:
    done = subprocess.run(
        [*command, "-o", str(cubin)], capture_output=True, text=True, errors="replace"
    )
    if done.returncode != 0:
        raise CucatchError(done.stderr or f"it ended with {done.returncode}")
    return cubin.read_bytes()

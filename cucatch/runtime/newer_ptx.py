"""Assembles PTX from a compiler that is newer than the driver."""

from __future__ import annotations

from collections.abc import Mapping

from cucatch.errors import CucatchError
from cucatch.frontends.ptx.outline import read_listing
from cucatch.lowering.registers import limit_linked_registers
from cucatch.toolchain import nvjitlink


def as_cubin(
    ptx: str, name: str, architecture: int, driver_major: int, used: Mapping[str, int]
) -> bytes:
    """A driver loads the cubins of later releases with the same major number.

    nvJitLink assembles each function alone, which leaves checks fewer registers than the driver
    would. `used` has those of the original kernels.
    """
    major, minor = nvjitlink.release()
    if major != driver_major:
        raise CucatchError(f"nvJitLink is from CUDA {major}.{minor}")
    listing = read_listing(ptx, name)
    target = f"-arch=sm_{architecture}{listing.target.suffix}"
    ptx, options = limit_linked_registers(listing, used, [target])
    try:
        return nvjitlink.link(ptx, options)
    except CucatchError as error:
        cause = " ".join(str(error).strip().partition("\n")[0].split())
        raise CucatchError(f"nvJitLink {major}.{minor} refuses it ({cause})") from None

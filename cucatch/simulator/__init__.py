"""A CPU simulator that runs PTX with lanes as NumPy vectors. See docs/simulator.md."""

from cucatch.simulator.device import SimDevice

__all__ = ["SimDevice"]

"""Keeps cuda.core's program caches apart. The shim records its NVRTC and nvJitLink calls."""

from __future__ import annotations

from typing import Any

from cucatch.integrations.variables import generation


def install(keys: Any) -> None:
    keys._KEY_SCHEMA_VERSION = f"{keys._KEY_SCHEMA_VERSION}-{generation()}"

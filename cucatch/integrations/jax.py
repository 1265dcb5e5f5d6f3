"""Keeps JAX's persistent caches apart. XLA runs ptxas and nvlink, which the shim records."""

from __future__ import annotations

import os
import sys
from types import ModuleType
from typing import Any

from cucatch.integrations.hooks import guarded, wrap
from cucatch.integrations.notices import warn_once
from cucatch.integrations.variables import generation
from cucatch.run import client

_EXACT_ALLOCATORS = ("cuda_async", "platform")


def install(compiler: ModuleType) -> None:
    client.graphs_follow_addresses()

    # `custom_hook` is the program's to replace.
    @wrap(sys.modules["jax._src.cache_key"], "_hash_platform")
    def hash_platform(original: Any, digest: Any, *args: Any, **kwargs: Any) -> Any:
        digest.update(generation().encode())
        return original(digest, *args, **kwargs)

    @wrap(compiler, "get_compile_options")
    def get_compile_options(original: Any, *args: Any, **kwargs: Any) -> Any:
        options = original(*args, **kwargs)
        with guarded("jax"):
            if getattr(kwargs.get("backend"), "platform", "") == "gpu":
                _warn_of_allocator()
                debug = options.executable_build_options.debug_options
                # Its cubins may be a plain run's, which have no records.
                debug.xla_gpu_kernel_cache_file = ""
                # Timings of checked kernels must not choose a plain run's.
                debug.xla_gpu_experimental_autotune_cache_mode = compiler.xc.AutotuneCacheMode.READ
        return options


def _warn_of_allocator() -> None:
    allocator = os.environ.get("XLA_PYTHON_CLIENT_ALLOCATOR", "default").lower()
    if allocator not in _EXACT_ALLOCATORS:
        warn_once(
            f"JAX's arrays have no bounds of their own under its {allocator!r} allocator, so "
            "overruns are missed. To catch them, set XLA_PYTHON_CLIENT_ALLOCATOR=cuda_async"
        )

"""What a worker does: finds a kernel's PTX, and makes its plan or a twin if not cached."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import marshal
import os
import pickle
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from cucatch import gaps
from cucatch.errors import CucatchError
from cucatch.run.compiling import plans, twin_images
from cucatch.run.compiling.plans import Description
from cucatch.run.plan_format import (
    CompileRequest,
    Doubts,
    PlanFlag,
    PlanHeader,
    VariantFlag,
)
from cucatch.settings import Settings
from cucatch.textio import verbatim_bytes, write_atomically
from cucatch.toolchain import builds, cache, patching, records
from cucatch.toolchain.code import Code, NoPtxError
from cucatch.toolchain.cubin import Cubin
from cucatch.toolchain.images import code_behind
from cucatch.toolchain.machine_code import read_machine_code, variables_in
from cucatch.toolchain.ptxas_options import DEBUG, fuses_multiplies

if TYPE_CHECKING:
    from cucatch.frontends.ptx.slicing import Program
    from cucatch.run.compiling.single_kernel import SingleKernel

#: A folder that collects the PTX of kernels that cannot be instrumented, for a bug report.
KEEP_FAILURES_VARIABLE = "CUCATCH_KEEP_FAILURES"
_MODULES_KEPT = 4
_LARGE_IMAGE = 1 << 15


class Step(StrEnum):
    PLAN = "plan"
    TWIN = "twin"
    LINES = "lines"  # the description again, with the source lines that a second compile gives
    KERNELS = "kernels"  # the registers of each kernel of a cubin, the largest kernel first
    AHEAD = "ahead"  # the plan and the likeliest twin, for the cache
    MACHINE_CODE = "machine code"  # a pickled `MachineCode`, or None, of a kernel without PTX
    CALLBACKS = "callbacks"  # the cubin that patched machine code calls


class Module(NamedTuple):
    """A loaded image, as one device runs it."""

    path: Path  # of a `Message.IMAGE`
    ptx_version: int
    binary_version: int
    device_version: int
    jit_options: tuple[str, ...]
    builds: Path

    @property
    def digest(self) -> int:
        """That of its kernels' plans, if it has no PTX."""
        return int.from_bytes(hashlib.sha256(os.fsencode(self.path)).digest()[:8])


class Job(NamedTuple):
    step: Step
    module: Module
    kernel: str
    request: bytes  # a `CompileRequest`
    settings: Settings


class Result(NamedTuple):
    answer: bytes
    description: bytes = b""
    problem: str = ""
    is_new: bool = False  # it was not in the cache


def jit_options(request: CompileRequest) -> tuple[str, ...]:
    level = (f"-O{request.jit_level - 1}",) if 0 < request.jit_level <= 3 else ()
    return DEBUG if request.jit_debug else level


def failure(job: Job, reason: str) -> Result:
    if job.step in (Step.MACHINE_CODE, Step.CALLBACKS):
        return Result(b"", problem=reason)
    if job.step is Step.TWIN:
        return Result(twin_images.encode_failure(reason), problem=reason)
    return Result(plans.encode_refusal(reason), problem=reason)


def internal_error(error: Exception) -> str:
    return gaps.INTERNAL_ERROR.format(f"{type(error).__name__}: {str(error)[:400]}")


def run(job: Job) -> Result:
    if job.step is Step.CALLBACKS:
        return _callbacks(job)
    if job.step is Step.MACHINE_CODE:
        return _machine_code(job)
    digest, refusal = _digest_or_refusal(job.module, job.step is Step.LINES)
    if refusal:
        return Result(plans.encode_without_ptx(refusal, job.module.digest, _variables(job.module)))
    if job.step is Step.KERNELS:
        source = _source(job.module, False)
        return Result(marshal.dumps({} if isinstance(source, str) else _kernels(source.code)))
    request = CompileRequest.from_buffer_copy(job.request)
    if job.step is Step.AHEAD:
        return _run_ahead(job, request)
    request.image = 0
    identity = cache.make_key(digest, job.kernel, repr(job.settings))
    key = cache.make_key(identity, bytes(request).hex() * (job.step is Step.TWIN))
    if stored := cache.load(key):
        return Result(*marshal.loads(stored))
    source = _source(job.module, job.step is Step.LINES)
    if isinstance(source, str) or source.digest != digest:  # its build's record has changed
        _digest_or_refusal.cache_clear()
        return run(job)
    try:
        result = _compile(job, source, int(identity[:16], 16), request)
    except CucatchError as error:
        _keep_failure(source.code)
        what = gaps.TWIN_NOT_MADE if job.step is Step.TWIN else gaps.NOT_INSTRUMENTED
        return failure(job, what.format(str(error).strip().partition("\n")[0][:400]))
    cache.store(key, marshal.dumps(tuple(result)))
    return result._replace(is_new=True)


def stored_plan_without_ptx(module: Module) -> bytes | None:
    """It needs no worker. A library's first launches ask for dozens, and wait for each."""
    refusal, variables = _stored_refusal(module)
    return plans.encode_without_ptx(refusal, module.digest, variables) if refusal else None


@functools.cache
def _variables(module: Module) -> list[str]:
    return variables_in(_parts(module)[0], module.binary_version)


def _refusal_key(module: Module) -> str:
    return cache.make_key("no PTX", repr(module._replace(path=Path(module.path.name))))


def _stored_refusal(module: Module) -> tuple[str, list[str]]:
    """With its variables. Unpacking a library's image to find no PTX again would slow every run."""
    stored = cache.load(_refusal_key(module))
    refusal, variables, missing = marshal.loads(stored) if stored else ("", [], [])
    return "" if any(map(os.path.exists, missing)) else str(refusal), variables


def _machine_code(job: Job) -> Result:
    version = job.module.binary_version
    key = cache.make_key(job.step, job.module.path.name, job.kernel, str(version))
    if (facts := cache.load(key)) is None:
        facts = pickle.dumps(read_machine_code(_parts(job.module)[0], job.kernel, version))
        cache.store(key, facts)
    return Result(facts)


def _callbacks(job: Job) -> Result:
    request = CompileRequest.from_buffer_copy(job.request)
    key = cache.make_key(job.step, f"{request.device_version} {request.driver_version}")
    if (cubin := cache.load(key)) is None:
        try:
            cubin = patching.assemble_callbacks(
                request.device_version, request.driver_version // 1000
            )
        except CucatchError as error:
            return failure(job, str(error))
        cache.store(key, cubin)
    return Result(cubin)


def _kernels(code: Code) -> dict[str, int]:
    if not code.cubin:
        return {}
    cubin = Cubin(code.cubin)
    sizes = {symbol.name: symbol.size for symbol in cubin.symbols}
    return dict(sorted(cubin.registers().items(), key=lambda item: -sizes[item[0]]))


def _run_ahead(job: Job, request: CompileRequest) -> Result:
    flags = PlanFlag(PlanHeader.from_buffer_copy(run(job._replace(step=Step.PLAN)).answer).flags)
    if PlanFlag.HAS_TWIN in flags and PlanFlag.PROOF_COMPLETE not in flags:
        request.variant = VariantFlag.PARTIAL * (PlanFlag.HAS_PARTIAL in flags)
        request.doubts = Doubts()
        run(job._replace(step=Step.TWIN, request=bytes(request)))
    return Result(b"")


class _Source:
    def __init__(self, code: Code) -> None:
        self.code, self.name = code, code.name or "module.ptx"
        digest = hashlib.sha256(repr(replace(code, modules=(), cubin=b"", libraries=())).encode())
        for part in (*map(verbatim_bytes, code.modules), code.cubin):
            digest.update(hashlib.sha256(part).digest())
        self.digest = digest.hexdigest()
        self._planned: tuple[tuple[str, Settings], SingleKernel] | None = None

    @functools.cached_property
    def program(self) -> Program:
        from cucatch.frontends.ptx.slicing import Program

        return Program(self.code.modules, self.name)

    def planned(self, kernel: str, settings: Settings, *, keep: bool) -> SingleKernel:
        """A twin is mostly asked for just after its plan, and then goes on from there."""
        from cucatch.run.compiling.single_kernel import SingleKernel

        last, self._planned = self._planned, None
        if last is None or last[0] != (kernel, settings):
            code = self.code
            single = SingleKernel(
                self.program,
                kernel,
                settings,
                notes=code.notes,
                has_libraries=bool(code.libraries),
                fuses=fuses_multiplies(code.options),
            )
            last = (kernel, settings), single
        self._planned = last if keep else None
        return last[1]


@functools.cache
def _digest_or_refusal(module: Module, with_lines: bool) -> tuple[str, str]:
    """Few modules are kept whole, and most jobs need no more than this."""
    source = _source(module, with_lines)
    return ("", source) if isinstance(source, str) else (source.digest, "")


@functools.lru_cache(_MODULES_KEPT)
def _source(module: Module, with_lines: bool) -> _Source | str:
    """Or else why it has no PTX."""
    if refusal := _stored_refusal(module)[0]:
        return refusal
    image, *objects = _parts(module)
    sought: list[str] = []

    def recorded(output: bytes) -> Code | None:
        sought.append(str(records.build_path(module.builds, output)))
        return (builds.recorded_with_lines if with_lines else builds.recorded)(
            module.builds, output
        )

    try:
        code = code_behind(
            image,
            ptx_version=module.ptx_version,
            binary_version=module.binary_version,
            device_version=module.device_version,
            recorded=recorded,
            objects=objects,
        )
    except NoPtxError as error:
        if len(image) >= _LARGE_IMAGE and not any(map(os.path.exists, sought)):
            cache.store(
                _refusal_key(module), marshal.dumps((str(error), _variables(module), sought))
            )
        return str(error)
    if not code.cubin:
        code = replace(code, options=(*code.options, *module.jit_options))
    return _Source(code)


def _parts(module: Module) -> list[bytes]:
    """Its image, and then the objects that it was linked from."""
    data, parts, at = module.path.read_bytes(), [], 0
    while at < len(data):
        size = int.from_bytes(data[at : at + 8], "little")
        parts.append(data[at + 8 : (at := at + 8 + size)])
    return parts or [b""]


def _compile(job: Job, source: _Source, digest: int, request: CompileRequest) -> Result:
    code = source.code
    single = source.planned(job.kernel, job.settings, keep=job.step is Step.PLAN)
    if job.step is Step.TWIN:
        twin = single.twin(
            partial=bool(request.variant & VariantFlag.PARTIAL),
            careful=bool(request.variant & VariantFlag.CAREFUL),
            remembered=bool(request.variant & VariantFlag.REMEMBERED),
            doubted=plans.doubted_conditions(single.kernel, request.doubts),
        )
        may_spread = plans.waits_for_nothing(single.kernel, single.manifest)
        return Result(twin_images.encode_twin(twin, code, request, may_spread=may_spread))
    description = Description.of(single.manifest, code, source.name)
    plan = plans.encode_plan(
        single.kernel, single.manifest, digest, code.no_end_pointers, single.may_fault
    )
    return Result(plan, description.to_bytes())


def _keep_failure(code: Code) -> None:
    if folder := os.environ.get(KEEP_FAILURES_VARIABLE):
        with contextlib.suppress(OSError, CucatchError):
            os.makedirs(folder, exist_ok=True)
            for data in map(verbatim_bytes, code.modules):
                write_atomically(Path(folder, hashlib.sha256(data).hexdigest()[:16] + ".ptx"), data)

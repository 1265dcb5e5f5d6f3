"""Every reason why something goes unchecked, with what the user can do about it.

A reason travels as text: in the IR, in manifests, through the shim and in stored reports. So each
is a plain string, by which its advice is found again. `{}` in one is filled in by `str.format`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

ADVICE: dict[str, str] = {}  # by reason


def _gap(reason: str, advice: str) -> str:
    ADVICE[reason] = advice
    return reason


def advice_for(reason: str) -> str | None:
    """None for a reason that is not cucatch's, such as a plugin's."""
    for template, advice in ADVICE.items():
        pattern = "(.*)".join(map(re.escape, template.split("{}")))
        if filled := re.fullmatch(pattern, reason, re.DOTALL):
            # One reason may quote another as its cause, which then knows better.
            return next(filter(None, map(advice_for, filled.groups())), advice)
    return None


def advice_by_reason(reasons: Iterable[str]) -> dict[str, str]:
    return {reason: advice for reason in reasons if (advice := advice_for(reason))}


_NOTHING = "cucatch has no check for this; use compute-sanitizer"
_REPORT = (
    "report this to cucatch, with the PTX that CUCATCH_KEEP_FAILURES=FOLDER collects; until then, "
    "use compute-sanitizer"
)

# Runs that saw no launch.

NO_CUDA = _gap(
    "the program did not use CUDA",
    "check that the command gets as far as its GPU work, and does not leave that to a daemon or "
    "another machine",
)
NO_DRIVER = _gap(
    "no NVIDIA driver is installed",
    "use a machine with an NVIDIA GPU; `cucatch launch --backend sim` runs one kernel without",
)
NO_GPU = _gap(
    "the NVIDIA driver found no usable GPU ({})",
    "check nvidia-smi and CUDA_VISIBLE_DEVICES, and that a container has been given the GPU",
)
OLD_DRIVER = _gap(
    "the program found an NVIDIA driver for CUDA {} and did not start it, as happens when the "
    "driver is older than the CUDA runtime",
    "update the driver, or use a build of the program for that version of CUDA",
)
_NO_KERNEL = "check that the program reaches its kernels, and does not fall back to the CPU"
NO_LAUNCH = _gap("the program used CUDA, but launched no kernel", _NO_KERNEL)
ONLY_STARTED = _gap("the program started CUDA, but cucatch saw no launch", _NO_KERNEL)
LOST_VARIABLE = _gap(
    "cucatch cannot see into {}, which lost this run's {}",
    "pass LD_PRELOAD and CUCATCH_RUN_DIR on to it, or put `cucatch run` directly before it",
)
STATIC_PROGRAM = _gap(
    "cucatch cannot see into {}, which is statically linked, and so ignores LD_PRELOAD",
    "link it without -static; a static CUDA runtime is fine",
)
_UNPRIVILEGED = "run a plain copy of it, without those privileges"
SETUID_PROGRAM = _gap(
    "cucatch cannot see into {}, which is setuid or setgid, and so ignores LD_PRELOAD",
    _UNPRIVILEGED,
)
CAPABLE_PROGRAM = _gap(
    "cucatch cannot see into {}, which has file capabilities, and so ignores LD_PRELOAD",
    _UNPRIVILEGED,
)

# Kernels without PTX. The compiler's reasons show only while machine code is not checked either.

_REBUILD = "if the code is yours, build it with -lineinfo or `cucatch nvcc`"
_PATCH = "allow the checks of machine code (see --machine-code, and any warning)"
_REBUILD_OR_PATCH = f"{_REBUILD}; or {_PATCH}"
_KEEP_PTX = f"if the code is yours, build it with `cucatch nvcc`; or {_PATCH}"
_ONLY_PATCH = f"its PTX is out of reach, so {_PATCH}"
_SPLIT_MODULE = f"if the code is yours, split it into smaller modules; or {_PATCH}"

WEAKER_CHECKS = _gap("kernels without PTX get weaker checks", _REBUILD)
NOT_SAMPLED = _gap(
    "launches without PTX are passed over once one of their kind has been checked",
    "to check every launch without PTX, at a cost in time, pass --machine-code all",
)
NO_PTX = _gap("their module has no PTX for the code that runs", _REBUILD_OR_PATCH)
LINK_TIME_OPTIMISED = _gap(
    "link-time optimisation left their module no PTX",
    f"if the code is yours, build it with -lineinfo or without -dlto; or {_PATCH}",
)
LINK_GAVE_NO_PTX = _gap(
    "their link-time optimised module gave no PTX ({})",
    f"if the code is yours, link it without link-time optimisation; or {_PATCH}",
)
PARTLY_PTX = _gap(
    "only part of their module has PTX",
    f"if the code is yours, build all of it with -lineinfo; or {_PATCH}",
)
INCOMPLETE_PTX = _gap("the copy of the PTX in their module lacks some instructions", _KEEP_PTX)
UNKNOWN_FUSION = _gap(
    "their module does not show whether ptxas fused its multiplies and adds", _KEEP_PTX
)
MIXED_ROUNDING = _gap(
    "their module was linked from parts that round differently",
    f"if the code is yours, build every part with the same --fmad; or {_PATCH}",
)
OPTIONS_FILE = _gap(
    "ptxas took its options from a file",
    f"if the code is yours, give nvcc those options directly, with -Xptxas; or {_PATCH}",
)
TOO_MANY_LINES = _gap("their module has more than {} lines of PTX", _SPLIT_MODULE)
TOO_LARGE = _gap("their module unpacks to more than {} MiB", _SPLIT_MODULE)
HOST_OBJECT = _gap("their module is a host object without exactly one fat binary", _ONLY_PATCH)
DAMAGED = _gap("the {} is damaged, or in a format that cucatch cannot read", _ONLY_PATCH)
NO_IMAGE = _gap(
    "their module was loaded in a way that cucatch cannot see",
    f"if it was built with CUDA 11, build it with CUDA 12 or later; or {_PATCH}",
)
PATCH_REFUSED = _gap(
    "they have no PTX, and their machine code could not be patched",
    f"{_REBUILD}; or use compute-sanitizer",
)
NEAR_GRAPH = _gap(
    "they have no PTX, and machine code that a graph uses cannot be patched",
    f"run once without CUDA graphs; or, {_REBUILD}",
)
UNCLEAR_MAP = _gap(
    "a kernel without PTX may use a tensor map whose reach is not known",
    f"{_REBUILD}, so that each tile is checked",
)

# Launches that ran as built.

FILTERED = _gap(
    "left out by --kernel-name, --kernel-name-exclude or --launch-skip/-count",
    "widen or drop those flags",
)
NO_ANSWER = _gap(
    "a signal or the end of the run came before the compiler's answer",
    "let one run finish compiling; later ones take the checks from the cache",
)
DEVICE_BUSY = _gap(
    "the device stayed busy, and loading its checks would have waited for it",
    "synchronise before that launch, or make one like it before any long-running kernel starts",
)
TWIN_REFUSED = _gap(
    "the driver would not launch its checked twin",
    "checks take more registers: try smaller blocks, or fewer blocks in a cooperative launch",
)
NO_TABLES = _gap(
    "there was no room for the tables on the device",
    "leave more device memory free, as with a smaller input or a limit on the framework's pool",
)
NO_STACK = _gap(
    "its checks need a larger stack, and the limit could not be raised",
    "launch it once while no stream is being captured",
)
DEVICE_UPDATED = _gap(
    "device code changed this graph node's arguments",
    "for one run, set the node's arguments from the host, or launch the kernel directly",
)
OLD_LAUNCH_CALL = _gap(
    "launched by a deprecated call, such as cuLaunchGrid", "launch it with cuLaunchKernel"
)
UNREADABLE = _gap(
    "its launch plan or its arguments could not be read",
    "check that the launch passes all of the kernel's arguments; if so, use compute-sanitizer",
)
UNKNOWN_MAP_LAYOUT = _gap(
    "it uses tensor maps, which this driver lays out in an unknown way",
    "report the driver's version to cucatch; until then, use compute-sanitizer",
)

# Kernels that have PTX, but no twin.

NOT_INSTRUMENTED = _gap("it cannot be instrumented ({})", _REPORT)
TWIN_NOT_MADE = _gap("its twin could not be made ({})", _REPORT)
_REPORT_FAILURE = "run again; if it recurs, report it to cucatch, and use compute-sanitizer"
NO_TWIN = _gap("it could not be given checks", _REPORT_FAILURE)
INTERNAL_ERROR = _gap("internal error: {}", _REPORT_FAILURE)
COMPILER_DIED = _gap("the compiler ended without an answer", _REPORT_FAILURE)
RUN_OVER = _gap("the run is over", ADVICE[NO_ANSWER])
COMPILER_NOT_STARTED = _gap(
    "cannot start {}: {}", "check the limits on processes and memory, and run again"
)
TOO_SLOW = _gap(
    "compiling it took over {} s (CUCATCH_COMPILE_SECONDS)",
    "raise CUCATCH_COMPILE_SECONDS; later runs take the checks from the cache",
)
TOO_MUCH_MEMORY = _gap(
    "compiling it took over {} MB (CUCATCH_COMPILE_MEGABYTES)", "raise CUCATCH_COMPILE_MEGABYTES"
)
_MAKE_ROOM = "make room in the temporary folder, or set TMPDIR to another"
NOT_SAVED = _gap("its module could not be saved ({})", _MAKE_ROOM)
NO_TEMPORARY_FILE = _gap("cannot use a temporary file: {}", _MAKE_ROOM)
_FEWER_PARAMETERS = "move some of its parameters to device memory, and pass a pointer to them"
NO_ROOM = _gap("its parameters leave no room for another", _FEWER_PARAMETERS)
IN_KERNEL_WITHOUT_ROOM = _gap("the kernel has no room for another parameter", _FEWER_PARAMETERS)
ALREADY_CHECKED = _gap(
    "it already has checks, which report to whoever launched it",
    "read the violations of the Sanitizer that launched it, or launch the plain kernel",
)
TEXTURE_REFERENCE = _gap(
    "it uses a texture or surface reference, which no other module can",
    "use a texture or surface object instead",
)
ODD_CONSTANTS = _gap(
    "it uses constant memory in a way that no other module can",
    "make the variable __device__, or neither store, shorten nor test its address",
)
OWN_ADDRESS = _gap(
    "it may store, compare or compute with the address of {}",
    "use a number or a __device__ array in place of that address, or use compute-sanitizer",
)
ADDRESS_WITHOUT_MOV = _gap(
    "it uses the address of {} without a mov",
    "in the PTX, move the function's address into a register first",
)
_CALLEE_PTX = "build the function that it calls with -lineinfo, or use compute-sanitizer"
CALLEE_WITHOUT_PTX = _gap("it calls {}, which has no PTX", _CALLEE_PTX)
SOME_CALLEE_WITHOUT_PTX = _gap("it calls a function that has no PTX", _CALLEE_PTX)
KERNEL_WITHOUT_PTX = _gap(
    "its PTX is not among that of its module",
    "build the file that defines it with -lineinfo, or use compute-sanitizer",
)
RIVAL_ARITHMETIC = _gap(
    "linked files define {} with different arithmetic",
    "build those files with the same --use_fast_math, --fmad and -G, or make that function static",
)
_RENAME = "give each a name of its own"
RIVAL_KERNELS = _gap("two linked files have different kernels of its name", _RENAME)
RIVAL_FUNCTIONS = _gap("it may call one of two linked functions of the same name", _RENAME)
RIVAL_VARIABLES = _gap("its module has several variables called {}", _RENAME)
HIDDEN_VARIABLE = _gap("{} and its module each have a {}", _RENAME)
UNKNOWN_FUNCTION_POINTERS = _gap("its module's function pointers could not be decoded", _REPORT)
# The shim words these two.
TWIN_NOT_LOADED = _gap(
    "the driver would not load its twin ({})",
    "if memory ran out, leave more free; otherwise report it to cucatch, and use compute-sanitizer",
)
TWIN_NOT_LINKED = _gap("its twin cannot find where its module keeps {}", _REPORT_FAILURE)

# Memory without exact bounds.

_DECLARE = (
    "allocate that memory with cudaMalloc, or give its bounds to cucatch_declare_allocation; "
    "with a Sanitizer, allocate it by the Sanitizer's malloc"
)
UNBOUNDED_ARGUMENT = _gap("an argument points into memory whose bounds are not known", _DECLARE)
UNBOUNDED_POINTER = _gap("a pointer into memory whose bounds are not known", _DECLARE)
COARSE_ARGUMENT = _gap(
    "an argument's bounds may be wider than its tensor, in a pool that graphs share",
    "give each graph a pool of its own, or run once without CUDA graphs",
)
UNSIZED_VARIABLE = _gap(
    "a variable whose size is in another module",
    "give the extern array its size, or check the linked program with `cucatch run`",
)
HIDDEN_ORIGIN = _gap(
    "the pointer's origin is hidden, so the object is found by the address itself",
    "form the address by adding an offset to the object's own pointer",
)
WHOLE_FRAME = _gap(
    "bounded by its whole stack frame",
    "nothing narrows this: the PTX does not show which of the frame's arrays is meant",
)

# Instructions without checks.

TEXTURE = _gap(
    "texture or surface",
    "nothing checks these, as a handle hides the address; read through a pointer to get checks",
)
INDEXED_PARAMETER = _gap(
    "an index into a parameter that is passed by value",
    "put the array in device memory, and pass a pointer to it",
)
MATRIX_DESCRIPTOR = _gap("a matrix descriptor", _NOTHING)
SUB_BYTE_MATRIX = _gap("a matrix of sub-byte elements", _NOTHING)
TENSOR_MEMORY = _gap(
    "tensor memory",
    "cucatch has no check for this; ptxas adds one with --g-tensor-memory-access-check",
)
PAIRED_BLOCK = _gap(
    "shared memory that may be a paired block's",
    "cucatch checks the shared side of a tensor copy only without .cta_group::2",
)
UNKNOWN_TENSOR_COPY = _gap(
    "tensor map", "cucatch checks tensor copies only in tile mode, not im2col, gather or scatter"
)
UNKNOWN_MAP = _gap(
    "a tensor map that is interleaved, has packed elements or is of an unknown kind",
    "cucatch checks only tiled maps of whole-byte elements, without interleaving",
)
_NEWER_PTX = "report the instruction to cucatch; until then, try compute-sanitizer"
UNKNOWN_INSTRUCTION = _gap("instruction not modelled: {}", _NEWER_PTX)
UNKNOWN_MODIFIER = _gap("modifier not modelled: .{} of {}", _NEWER_PTX)
UNKNOWN_FORM = _gap("form not modelled: {} with {} operands", _NEWER_PTX)
ODD_SIZE = _gap(
    "a size that is not an integer", "in the PTX, give the size as an integer or in a register"
)
NAMED_ADDRESS = _gap(
    "an address that is given by name", "in the PTX, move the address into a register first"
)

# Calls that leave checked code.

DEEP_RECURSION = _gap(
    "recursion too deep for the larger frames of checked code",
    "raise cudaLimitStackSize before the launch: checked frames get three times that, "
    "if the device has plenty of free memory",
)
FOREIGN_CALL = _gap(
    "a call to a function in another module, which has no checked copy",
    "`cucatch run` checks a linked function that has PTX; for kernels that a kernel launches, "
    "use compute-sanitizer",
)
FOREIGN_POINTER_CALL = _gap(
    "a call through a pointer, to another module's function or one of another type",
    "call through a pointer of the function's own type, and link both into one module",
)

# What a list of passes of the user's own leaves.

LATE_CALL = _gap(
    "a call that was added after base analysis", "run the pass that adds it before base-analysis"
)
LOST_CHECK = _gap(
    "a pass removed it, or its check",
    "run that pass before base-analysis, or have it call cucatch.passes.discharge",
)
NO_CHECK = _gap("no check was inserted", "run insert-checks before lower-checks")

LOST_REPORTS = _gap(
    "the log was full or damaged",
    "fix the violations that were reported, or check fewer kernels at a time, and run again",
)

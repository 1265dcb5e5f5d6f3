"""Which outcomes of a launch count as checked, and what the summary says of the others."""

from cucatch.run.journal import Outcome

COVERED = (
    *(Outcome.CHECKED, Outcome.PARTIAL, Outcome.PROVED),
    *(Outcome.REMEMBERED, Outcome.PARTLY_REMEMBERED),
)
REASONS = {
    Outcome.NO_PTX: "their module has no PTX",
    Outcome.NO_TWIN: "it could not be given checks",
    Outcome.TWIN_FAILED: "its checked twin could not be made",
    Outcome.FILTERED: "left out by --kernel-name, --kernel-name-exclude or --launch-skip/-count",
    Outcome.NO_ANSWER: "a signal or the end of the run came before the compiler's answer",
    Outcome.NO_IMAGE: "their module was loaded in a way that cucatch cannot see",
    Outcome.DEVICE_BUSY: "the device stayed busy, and loading its checks would have waited for it",
    Outcome.TWIN_REFUSED: "the driver would not launch its checked twin",
    Outcome.NO_TABLES: "there was no room for the tables on the device",
    Outcome.DEVICE_UPDATED: "device code changed this graph node's arguments",
    Outcome.UNREADABLE: "its launch plan or its arguments could not be read",
    Outcome.NO_STACK: "its checks need a larger stack, and the limit could not be raised",
    Outcome.OLD_LAUNCH_CALL: "launched by a deprecated call, such as cuLaunchGrid",
    Outcome.PATCH_REFUSED: "they have no PTX, and their machine code could not be patched",
    Outcome.NEAR_GRAPH: "they have no PTX, and machine code that a graph uses cannot be patched",
    Outcome.UNKNOWN_MAPS: "it uses tensor maps, which this driver lays out in an unknown way",
}
EXPLAINED = (Outcome.NO_PTX, Outcome.NO_TWIN, Outcome.TWIN_FAILED)  # by the compiler
UNBOUNDED_ARGUMENT = "an argument points into memory whose bounds are not known"
COARSE_ARGUMENT = "an argument's bounds may be wider than its tensor, in a pool that graphs share"
UNCLEAR_MAP = "a kernel without PTX may use a tensor map whose reach is not known"

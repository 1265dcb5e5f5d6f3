"""Which outcomes of a launch count as checked, and what the summary says of the others."""

from cucatch import gaps
from cucatch.run.journal import Outcome

COVERED = (
    *(Outcome.CHECKED, Outcome.PARTIAL, Outcome.PROVED),
    *(Outcome.REMEMBERED, Outcome.PARTLY_REMEMBERED),
)
REASONS = {
    Outcome.NO_PTX: gaps.NO_PTX,
    Outcome.NO_TWIN: gaps.NO_TWIN,
    Outcome.TWIN_FAILED: gaps.NO_TWIN,
    Outcome.FILTERED: gaps.FILTERED,
    Outcome.NO_ANSWER: gaps.NO_ANSWER,
    Outcome.NO_IMAGE: gaps.NO_IMAGE,
    Outcome.DEVICE_BUSY: gaps.DEVICE_BUSY,
    Outcome.TWIN_REFUSED: gaps.TWIN_REFUSED,
    Outcome.NO_TABLES: gaps.NO_TABLES,
    Outcome.DEVICE_UPDATED: gaps.DEVICE_UPDATED,
    Outcome.UNREADABLE: gaps.UNREADABLE,
    Outcome.NO_STACK: gaps.NO_STACK,
    Outcome.OLD_LAUNCH_CALL: gaps.OLD_LAUNCH_CALL,
    Outcome.PATCH_REFUSED: gaps.PATCH_REFUSED,
    Outcome.NEAR_GRAPH: gaps.NEAR_GRAPH,
    Outcome.UNKNOWN_MAPS: gaps.UNKNOWN_MAP_LAYOUT,
}
EXPLAINED = (Outcome.NO_PTX, Outcome.NO_TWIN, Outcome.TWIN_FAILED)  # by the compiler

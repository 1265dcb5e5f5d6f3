"""Passes that add and optimise checks."""

from cucatch.transforms.base import CucatchPass
from cucatch.transforms.base_analysis import BaseAnalysis
from cucatch.transforms.dominated_checks import RemoveDominatedChecks
from cucatch.transforms.eliminate_checks import EliminateChecks
from cucatch.transforms.find_fixed_accesses import FindFixedAccesses
from cucatch.transforms.hoist_checks import HoistChecks
from cucatch.transforms.insert_checks import InsertChecks
from cucatch.transforms.lower_checks import LowerChecks
from cucatch.transforms.merge_checks import MergeChecks
from cucatch.transforms.prove_launches import ProveLaunches

# In the order of the default pipeline.
PASSES: tuple[type[CucatchPass], ...] = (
    BaseAnalysis,
    InsertChecks,
    EliminateChecks,
    ProveLaunches,
    FindFixedAccesses,
    HoistChecks,
    RemoveDominatedChecks,
    MergeChecks,
    LowerChecks,
)

__all__ = [
    "PASSES",
    "BaseAnalysis",
    "CucatchPass",
    "EliminateChecks",
    "FindFixedAccesses",
    "HoistChecks",
    "InsertChecks",
    "LowerChecks",
    "MergeChecks",
    "ProveLaunches",
    "RemoveDominatedChecks",
]

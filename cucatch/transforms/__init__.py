"""The passes. `cucatch.compiler` lists them in their order."""

from cucatch.transforms.base import CucatchPass
from cucatch.transforms.base_analysis import BaseAnalysis
from cucatch.transforms.bit_votes import SeparateBitVotes
from cucatch.transforms.dispatch import DevirtualizeCalls
from cucatch.transforms.dominated_checks import RemoveDominatedChecks
from cucatch.transforms.eliminate_checks import EliminateChecks
from cucatch.transforms.find_fixed_accesses import FindFixedAccesses
from cucatch.transforms.fit_register_limits import FitRegisterLimits
from cucatch.transforms.fusion import FixFusion
from cucatch.transforms.hoist_checks import HoistChecks
from cucatch.transforms.inlining import InlineFunctions
from cucatch.transforms.insert_checks import InsertChecks
from cucatch.transforms.lower_checks import LowerChecks
from cucatch.transforms.merge_checks import MergeChecks
from cucatch.transforms.prove_launches import ProveLaunches
from cucatch.transforms.recursion import LimitRecursion
from cucatch.transforms.redirect_calls import RedirectCalls
from cucatch.transforms.register_moves import DropRegisterMoves
from cucatch.transforms.save_around_calls import SaveAroundCalls
from cucatch.transforms.shared_variables import UnifySharedVariables
from cucatch.transforms.twins import CopyFunctions

__all__ = [
    "BaseAnalysis",
    "CopyFunctions",
    "CucatchPass",
    "DevirtualizeCalls",
    "DropRegisterMoves",
    "EliminateChecks",
    "FindFixedAccesses",
    "FitRegisterLimits",
    "FixFusion",
    "HoistChecks",
    "InlineFunctions",
    "InsertChecks",
    "LimitRecursion",
    "LowerChecks",
    "MergeChecks",
    "ProveLaunches",
    "RedirectCalls",
    "RemoveDominatedChecks",
    "SaveAroundCalls",
    "SeparateBitVotes",
    "UnifySharedVariables",
]

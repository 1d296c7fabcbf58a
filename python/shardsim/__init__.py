"""Verifies tensor sharding on a CPU. `shardsim.torch` does so for PyTorch's own rules and models."""

from ._engine import Error, InvalidInput, Refusal, Tensor, __version__
from .commands import check, discover, explain, plan, run
from .ops import Op
from .results import CheckResult, Discovery, Explanation, Failure, Plan, Results, RuleResult, RunResult, Unchecked

__all__ = [
    "CheckResult",
    "Discovery",
    "Error",
    "Explanation",
    "Failure",
    "InvalidInput",
    "Op",
    "Plan",
    "Refusal",
    "Results",
    "RuleResult",
    "RunResult",
    "Tensor",
    "Unchecked",
    "__version__",
    "check",
    "discover",
    "explain",
    "plan",
    "run",
]

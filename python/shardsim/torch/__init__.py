"""shardsim on PyTorch's own ops, rules and models."""

import importlib.util

if importlib.util.find_spec("torch") is None:
    raise ModuleNotFoundError("this needs PyTorch: pip install 'shardsim[torch]'", name="torch")

from .auditing import audit
from .exporting import Exported, export
from .kernels import ARRAYS
from .samples import example
from .steps import Location
from .verifying import VerifyResult, verify

__all__ = ["ARRAYS", "Exported", "Location", "VerifyResult", "audit", "example", "export", "verify"]

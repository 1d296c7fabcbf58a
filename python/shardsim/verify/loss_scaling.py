"""Makes the reference skip the steps that a `GradScaler` skipped in the launch.

A share of the batch overflows float16 at another scale than the whole does, and the launches would fall out of step.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch

from . import _private
from .places import user_place
from .progress import Progress, copy_of, roundoff_of, wrap


class LossScaling:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        #: The launch's `Period.skips`, for the period at hand.
        self.to_follow: list[bool] = []
        wrap(torch.amp.GradScaler, "step", self._step)

    def count_overflow(self, weights: Iterable[torch.Tensor]) -> None:
        """After a backward pass. A script's own scaler cannot be followed, but this tells when it may have skipped."""
        period = self._progress.period
        if period.roundoff != roundoff_of(torch.float16):
            return
        gradients = (copy_of(weight.grad, sent_at_once=True) for weight in weights if weight.is_leaf)
        with _private.unseen():
            period.overflows += any(not held.local.isfinite().all() for held in gradients if held)

    def _step(self, original: Any, scaler: Any, /, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        if not scaler.is_enabled():
            return original(scaler, optimizer, *args, **kwargs)
        period = self._progress.period
        if len(period.skips) < len(self.to_follow) and self.to_follow[len(period.skips)]:
            if not _private.overflow_flags(scaler, optimizer):
                scaler.unscale_(optimizer)
            for flag in _private.overflow_flags(scaler, optimizer):
                flag.fill_(1)
        result = original(scaler, optimizer, *args, **kwargs)
        overflowed = any(_private.overflow_flags(scaler, optimizer))
        # What is not finite even unscaled is no matter of the scale, and the reference must not excuse it.
        period.skips.append(overflowed and scaler.get_scale() >= 1)
        if overflowed and not period.skips[-1]:
            period.never_finite_at = user_place()
        for call in period.calls if period.skips[-1] else ():
            for port in (*call.inputs.values(), *call.outputs.values()):
                port.is_skipped = True
        return result

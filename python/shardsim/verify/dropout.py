"""Launches of different sizes draw different masks. So dropout draws as usual, and is then left unapplied."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch.distributed.tensor import DTensor, Replicate

from . import _private
from .places import user_place
from .progress import Progress, copy_of, wrap
from .records import Held, Mask
from .values import digest, is_constant

_NOTE = ("dropout", "its masks were drawn but not applied, since the reference draws others")
_DEFAULTS = {"dropout": True, "dropout1d": True, "dropout2d": True, "dropout3d": True}
_DEFAULTS |= {"alpha_dropout": False, "feature_alpha_dropout": False}


class Dropout:
    def __init__(self, progress: Progress, model_inputs: Callable[[], list[Held]], unapplied: bool) -> None:
        self._progress, self._model_inputs, self._unapplied = progress, model_inputs, unapplied
        #: Random numbers that are drawn now are for a mask.
        self.drawing = False
        for name, training in _DEFAULTS.items():
            wrap(F, name, functools.partial(self._functional, training))
        wrap(
            torch,
            "dropout",
            lambda original, input, p, train: self._drop(lambda x: original(x, p, train), input, p, train),
        )
        if unapplied:
            wrap(F, "scaled_dot_product_attention", self._attend)

    def _functional(
        self, default: bool, original: Any, input: Any, p: float = 0.5, training: Any = None, inplace: bool = False
    ) -> Any:
        training = default if training is None else training
        return self._drop(lambda x: original(x, p, training, inplace), input, p, training, inplace)

    def _drop(self, apply: Callable[[Any], Any], x: Any, p: float, training: bool, inplace: bool = False) -> Any:
        if not isinstance(x, torch.Tensor) or _private.is_traced() or not training or not 0 < p < 1:
            return apply(x)
        if self._unapplied and isinstance(x, DTensor) and not inplace and any(one.is_partial() for one in x.placements):
            x = x.redistribute(placements=[Replicate() if one.is_partial() else one for one in x.placements])
        if (before := copy_of(x)) is None:
            return apply(x)
        self.drawing = True
        try:
            if self._unapplied:
                with _private.unseen():
                    after: Held | None = Held(apply(before.local.clone()))
                result = x if inplace else x.clone()
                self._progress.period.unchecked.add(_NOTE)
            else:
                after = copy_of(result := apply(x))
        finally:
            self.drawing = False
        if after is not None and not _private.in_backward() and not self._progress.paused:
            self._record(before, after)
        return result

    def _record(self, before: Held, after: Held) -> None:
        with _private.unseen():
            if not is_constant(before.local):
                inputs = tuple(digest(held.local) for held in [*self._model_inputs(), before])
                self._progress.period.masks.append(
                    Mask(self._progress.module, user_place(), inputs, digest(after.local))
                )

    def _attend(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        if len(args) > 4 and args[4]:
            args = (*args[:4], 0.0, *args[5:])
        elif kwargs.get("dropout_p"):
            kwargs["dropout_p"] = 0.0
        else:
            return original(*args, **kwargs)
        self._progress.period.unchecked.add(
            ("dropout in attention", "it was left out, since the reference's would differ")
        )
        return original(*args, **kwargs)

"""Gives inputs and activations the placements that the user names."""

from __future__ import annotations

import contextlib
import difflib
import fnmatch
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.distributed.tensor import Placement
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.optim.optimizer import register_optimizer_step_pre_hook

from .. import _engine
from . import _private
from .native import metadata
from .tracing import Recorder


def spelled(placements: Any, subject: str) -> str:
    listed = placements if isinstance(placements, (list, tuple)) else [placements]
    for one in listed:
        if not isinstance(one, (str, Placement)):
            raise TypeError(
                f"{subject}: a {type(one).__name__} is no placement; give text such as 'S(0), R', or PyTorch's "
                "Shard, Replicate and Partial"
            )
    return ", ".join(one if isinstance(one, str) else _private.spell(one) for one in listed)


def fitted(text: str, tensor: torch.Tensor, mesh: Sequence[int], subject: str) -> tuple[str, ...]:
    try:
        return tuple(_engine.fit_placements(text, metadata(tensor), mesh))
    except _engine.Error as error:
        raise _engine.InvalidInput(f"{subject} of shape {list(tensor.shape)} cannot lie as {text}: {error}") from None


def _shown(key: Any) -> str:
    return f"a tensor of shape {list(key.shape)}" if isinstance(key, torch.Tensor) else f"'{key}'"


def _nearest(key: Any, known: Iterable[str]) -> str:
    return ", ".join(difflib.get_close_matches(_shown(key), list(known), n=8, cutoff=0))


def spell_keyed(placements: Mapping[Any, Any], recorder: Recorder) -> list[tuple[Any, str]]:
    """Before the function runs, so that a mistake has no side effects."""
    for key in placements:
        if not isinstance(key, (str, torch.Tensor)):
            raise TypeError(f"placements are given for tensors or their names, not for a {type(key).__name__}")
    return [(key, spelled(lying, recorder.labels.get(id(key)) or _shown(key))) for key, lying in placements.items()]


def _fits(key: Any, tensor: torch.Tensor, label: str, recorder: Recorder) -> bool:
    """An optimizer's state fits its own name, and what its parameter fits if it has that shape."""
    if tensor is key or (isinstance(key, str) and key == label):
        return True
    if (parameter := recorder.state_of.get(id(tensor))) is not None:
        return parameter.shape == tensor.shape and _fits(key, parameter, recorder.labels[id(parameter)], recorder)
    return isinstance(key, str) and fnmatch.fnmatchcase(label, key)


def place_inputs(recorder: Recorder, placements: Sequence[tuple[Any, str]]) -> dict[str, str]:
    """By input name. Of several keys that fit one tensor, the first counts."""
    placed: dict[str, str] = {}
    for key, text in placements:
        names = [name for name, given in recorder.inputs.items() if _fits(key, given.tensor, given.label, recorder)]
        if not names and not any(
            _fits(key, tensor, recorder.labels[id(tensor)], recorder) for tensor in recorder.replaced
        ):
            used = _nearest(key, (given.label for given in recorder.inputs.values()))
            is_module = isinstance(key, str) and fnmatch.filter({step.location.module for step in recorder.steps}, key)
            hint = "a module's output goes in `activations`" if is_module else f"it uses {used}"
            raise ValueError(f"placements names {_shown(key)}, which the function does not use; {hint}")
        placed = dict.fromkeys(names, text) | placed
    return placed


class _Redistribute(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor, owner: Activations, placements: tuple[str, ...]) -> torch.Tensor:
        moved = owner.recorder.move(tensor, placements)
        ctx.owner, ctx.source = owner, owner.recorder.steps[-1].reads[0]
        return moved

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        moved = ctx.owner.recorder.move(gradient, back_to=ctx.source) if ctx.owner.moves_gradients else gradient
        return moved, None, None


class Activations:
    """Redistributes what goes into or comes out of modules. A key is `NAME`, `NAME.output` or `NAME.input`."""

    def __init__(
        self, recorder: Recorder, placements: Mapping[str, Any], mesh: Sequence[int], moves_gradients: bool
    ) -> None:
        self.recorder = recorder
        #: Whether a gradient goes back to where its activation came from, as under DTensor.
        self.moves_gradients = moves_gradients
        self._mesh = mesh
        self._placements = {key: spelled(lying, _shown(key)) for key, lying in placements.items()}
        self._unused = dict.fromkeys(placements)
        self._modules: set[str] = set()

    def _placed(self, module: torch.nn.Module, side: str, value: Any) -> Any:
        """`value` with its first tensor moved; None if no key fits."""
        name = self.recorder.labels.get(id(module), "")
        self._modules.add(name)
        subject = f"{name}.{side}".lstrip(".")
        keys = [
            key
            for key in self._placements
            if fnmatch.fnmatchcase(subject, key if key.rpartition(".")[2] in ("input", "output") else f"{key}.output")
        ]
        first = next((leaf for leaf in _private.leaves(value) if isinstance(leaf, torch.Tensor)), None)
        if not keys or first is None:
            return None
        for key in keys:
            self._unused.pop(key, None)
        moved = _Redistribute.apply(first, self, fitted(self._placements[keys[0]], first, self._mesh, subject))
        return _private.map_leaves(lambda leaf: moved if leaf is first else leaf, value)

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        """Also names the tensors of the modules and optimizers that the function reaches by itself."""
        with contextlib.ExitStack() as hooks:
            hooked: set[int] = set()

            def enter(module: torch.nn.Module, _: Any) -> None:
                if id(module) not in self.recorder.labels:
                    self.recorder.label_module(module)
                # Only a module's own hook sees keywords, and it must be there before the module is called.
                for inner in module.modules() if self._placements and id(module) not in hooked else ():
                    if inner is not module and id(inner) not in hooked:
                        hooks.enter_context(inner.register_forward_pre_hook(place_input, with_kwargs=True))
                    hooked.add(id(inner))

            def place_input(module: torch.nn.Module, args: Any, kwargs: Any) -> Any:
                return self._placed(module, "input", (args, kwargs))

            hooks.enter_context(register_module_forward_pre_hook(enter))
            hooks.enter_context(register_optimizer_step_pre_hook(lambda own, *_: self.recorder.label_state(own)))
            if self._placements:
                hooks.enter_context(register_module_forward_hook(lambda m, _, out: self._placed(m, "output", out)))
            yield

    def check_all_used(self) -> None:
        for key in self._unused:
            raise ValueError(
                f"activations names {_shown(key)}, but no such module took or gave a tensor; "
                f"those that ran are {_nearest(key, self._modules - {''})}"
            )

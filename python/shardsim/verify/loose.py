"""Finds and names the tensors that a script trains outside the modules it calls, such as a temperature or a prompt."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import nn
from torch.utils.weak import WeakIdKeyDictionary

from . import _private
from .models import Census, Model, Models, Watched
from .places import user_frames
from .progress import copy_of
from .records import Weight

#: A longer container holds data.
_MOST_ITEMS = 4096
#: In one period. A script that makes its tensors anew for each pass would go on giving more.
_MOST_GUESSES = 16
#: They are counted apart, so that the numbers of the other models do not depend on when these are found.
_FIRST_INDEX = 1 << 20


def leaves_behind(results: Iterable[torch.Tensor]) -> list[torch.Tensor]:
    """The tensors that a backward pass from these gives a gradient to, roughly in the order of their use."""
    nodes, seen, leaves = [result.grad_fn for result in results], {None}, []
    while nodes:
        if (node := nodes.pop()) not in seen:
            seen.add(node)
            nodes += [following for following, _ in node.next_functions]
            leaves += [node.variable] if node.name().endswith("::AccumulateGrad") else []
    return leaves[::-1]


def _memory_of(tensor: torch.Tensor) -> int:
    """Equal for the views of one tensor."""
    local = _private.local_of(tensor)
    return local.untyped_storage().data_ptr() if local is not None and local.layout == torch.strided else 0


def _members(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    # Not by `isinstance`, which would wake a lazy proxy.
    if type(value) in (list, tuple, dict) and len(value) <= _MOST_ITEMS:
        items = value.items() if type(value) is dict else enumerate(value)
        yield from ((f"{name}[{key!r}]", item) for key, item in items if type(key) in (int, str))
    elif name == "self":
        yield from getattr(value, "__dict__", {}).items()


def _names_in_script() -> dict[int, str]:
    """What the running code calls its values, by their ids. Of several names the first counts: a loop's come later."""
    names: dict[int, str] = {}
    for frame in reversed(list(user_frames())):
        for name, value in [*frame.f_globals.items(), *frame.f_locals.items()]:
            for called, member in [(name, value), *_members(name, value)]:
                names.setdefault(id(member), called)
    return names


class LooseTensors:
    """Each method that finds some gives them as a model, which is empty if there are none."""

    def __init__(self, census: Census, models: Models) -> None:
        self._census, self._models = census, models
        self._names = WeakIdKeyDictionary()
        # The optimizers' tensors outside the models that autograd has reached, as it does not master weights.
        self._reached = WeakIdKeyDictionary()
        self._stepped = WeakIdKeyDictionary()

    def before_pass(self) -> Model:
        """Those of the last step, so that the reference is given their values before it uses them."""
        tensors = list(self._stepped)
        self._stepped.clear()
        return self._model_of(self._unwatched(tensors))

    def after_backward(self, leaves: Callable[[], list[torch.Tensor]], optimized: set[int]) -> Model:
        """With no optimizer to tell which are weights, any of the leaves may be."""
        guesses = []
        if optimized:
            if wanted := optimized - self._watched() - set(map(id, self._reached)):
                self._reached.update((leaf, True) for leaf in self._unwatched(leaves()) if id(leaf) in wanted)
        elif sum(model.is_guess for model in self._models) < _MOST_GUESSES:
            is_bare = not self._models.have_modules
            guesses = [leaf for leaf in self._unwatched(leaves()) if is_bare or isinstance(leaf, nn.Parameter)]
        return self._model_of(guesses, is_guess=True)

    def before_step(self, optimized: list[torch.Tensor]) -> Model:
        """If the script calls no module, or lends modules their weights only while they run, all of them count."""
        watched = self._watched()
        tensors = [tensor for tensor in optimized if id(tensor) not in watched]
        if self._models.have_modules and not any(model.is_hollow for model in self._models):
            tensors = [tensor for tensor in tensors if tensor in self._reached and tensor.grad is not None]
        model = self._model_of(tensors)
        for weight in (*self._models.weights(), *model.weights):
            is_lasting = weight.record.is_loose and not weight.record.may_be_data
            if is_lasting and weight.tensor in self._reached and weight.tensor.grad is not None:
                self._stepped[weight.tensor] = True
        return model

    def receives(self, tensor: torch.Tensor) -> None:
        """A pipeline's stage receives its input into a leaf, and that is no update."""
        for model in self._models:
            if model.is_guess:
                model.weights = [weight for weight in model.weights if _memory_of(weight.tensor) != _memory_of(tensor)]

    def weights_among(self, guesses: list[Watched]) -> list[Watched]:
        """At the end of the period. Where there is nothing else, the gradients of parameters are the result."""
        is_bare = not self._models.have_modules
        return [one for one in guesses if one.has_changed() or (is_bare and isinstance(one.tensor, nn.Parameter))]

    def _watched(self) -> set[int]:
        return {id(weight.tensor) for weight in self._models.weights()}

    def _unwatched(self, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
        """Also without those that stand for a module's weights, such as a flat buffer of which they are views."""
        if not tensors:
            return []
        known = self._watched().union(*(model.stand_ins() for model in self._models))
        tensors = [tensor for tensor in tensors if id(tensor) not in known]
        memory = {_memory_of(weight.tensor) for weight in self._models.weights() if tensors and weight.owners}
        return [tensor for tensor in tensors if _memory_of(tensor) not in memory]

    def _model_of(self, tensors: list[torch.Tensor], is_guess: bool = False) -> Model:
        model, taken = Model(None, _FIRST_INDEX + sum(not model.modules for model in self._models)), set()
        model.is_guess = is_guess
        is_named = all(tensor in self._names for tensor in tensors)
        known = {} if is_named else _names_in_script() | self._census.names_of_parameters()
        for position, tensor in enumerate(tensors):
            name = self._names.setdefault(tensor, known.get(id(tensor)))
            name = f"params[{position}]" if name is None or name in taken else name
            taken.add(name)
            if before := copy_of(tensor):
                is_plain = tensor in self._reached and not isinstance(tensor, nn.Parameter) and tensor.numel() > 1
                record = Weight(model.index, [name], before, is_loose=True)
                record.may_be_data = is_plain and self._models.have_modules
                model.weights.append(Watched(tensor, record))
        return model

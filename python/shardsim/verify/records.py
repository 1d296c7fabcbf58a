"""What the ranks tell the judge.

A rank's run is cut into periods. One holds the forward and backward passes up to an update, the update, and whatever
follows it until the next pass that trains. So it includes a gather of the weights after `optimizer.step()`.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import torch

#: A file and a line in the user's code.
Place = tuple[str | None, int | None]
Ranks = tuple[int, ...]
#: Stands for values that are kept elsewhere.
NOTHING = torch.empty(0)
NO_VALUES = "it had no values to read when its model began to run"


@dataclass(frozen=True)
class Spread:
    """What a DTensor says of itself."""

    shape: tuple[int, ...]
    placements: tuple[str, ...]
    mesh: tuple[int, ...]
    #: The mesh's ranks, row-major.
    ranks: Ranks

    def __str__(self) -> str:
        return f"{list(self.shape)} as [{', '.join(self.placements)}]"


@dataclass(eq=False)
class Held:
    """A copy of a plain tensor, or of a DTensor's local one."""

    local: torch.Tensor
    spread: Spread | None = None
    #: If set, the judge got the tensor earlier under this key, and the rank does not have it.
    deposit: Hashable = None


@dataclass(eq=False)
class Weight:
    """A parameter or a buffer, over one period."""

    #: Counts the models in the order in which the period first used them.
    model: int
    #: More than one if it is tied.
    names: list[str]
    before: Held
    after: Held | None = None
    gradient: Held | None = None
    is_buffer: bool = False
    #: It got a gradient, or needs none and its module ran. A rank may keep stale copies of what other ranks train.
    used: bool = False
    #: The class of the optimizer that was given it, and its learning rate there.
    optimizer: str | None = None
    rate: float | None = None
    #: One of PyTorch's optimizers used `gradient` as it is, so nothing was left to be reduced.
    gradient_is_final: bool = False
    #: Ranks over which DistributedDataParallel replicates it.
    replicated_over: Ranks = ()
    #: For each of its names, the class of the module that holds it.
    classes: dict[str, str] = field(default_factory=dict)
    #: The digest of PyTorch's generator when `before` was read.
    random_state: int | None = None
    #: It belongs to a layer norm, which is seldom cut.
    in_norm: bool = False
    #: It was not found in a module, and so only after a pass had used it.
    is_loose: bool = False
    #: A loose tensor beside a model, which may go with the rank's batch as an adversarial perturbation does.
    may_be_data: bool = False

    @property
    def name(self) -> str:
        return self.names[0]


@dataclass(eq=False)
class Port:
    """A tensor that enters or leaves a module."""

    value: Held
    is_data: bool
    #: Of its gradient, by edge of the graph. A pass that splits its backward runs a node twice, and the latest counts.
    terms: dict[Hashable, Held | None] = field(default_factory=dict)
    #: How many reductions the rank had made when the gradient was computed.
    reductions: int = 0
    #: A loss scaler threw its pass away, so its gradient counts as zero.
    is_skipped: bool = False

    @functools.cached_property
    def gradient(self) -> Held | None:
        terms = [term for term in self.terms.values() if term]
        if len(terms) < len(self.terms) or len({(term.spread, term.local.shape) for term in terms}) != 1:
            return None
        total = functools.reduce(torch.add, (term.local for term in terms))
        return Held(torch.zeros_like(total) if self.is_skipped else total, terms[0].spread)


@dataclass(eq=False)
class ModuleCall:
    #: As in `Weight`; -1 for a module that stands alone and has no parameters, which is named by its class.
    model: int
    name: str
    #: The position of the enclosing call in the period's list, which is in the order of entry.
    parent: int | None
    #: Gradients were enabled when the outermost call began.
    trains: bool
    called_at: Place
    #: The end of its `forward`, if that is the user's code.
    ends_at: Place
    #: At entry and at exit: the count of all entries and exits, and that of the rank's reductions.
    ticks: tuple[int, int]
    reductions: tuple[int, int]
    uses_batch_statistics: bool
    #: By position among the tensors, or by keyword.
    inputs: dict[int | str, Port] = field(default_factory=dict)
    outputs: dict[int | str, Port] = field(default_factory=dict)


@dataclass(frozen=True)
class Mask:
    """One draw of dropout, by digests."""

    module: str | None
    place: Place
    #: Of the inputs of the model, and of the dropout.
    inputs: tuple[int, ...]
    output: int


@dataclass(eq=False)
class Period:
    weights: list[Weight] = field(default_factory=list)
    calls: list[ModuleCall] = field(default_factory=list)
    masks: list[Mask] = field(default_factory=list)
    #: Where the optimizer stepped; None if nothing was updated.
    updated_at: Place | None = None
    went_backward: bool = False
    #: It ran out of batches under DDP's `join`, and is later handed the weights of those that went on.
    has_joined: bool = False
    #: The unit roundoff of the coarsest dtype in the passes before the update, in the update, and after it.
    roundoff: float = 0
    update_roundoff: float = 0
    later_roundoff: float = 0
    #: The groups that it reduced over, and how often it did so.
    groups: set[Ranks] = field(default_factory=set)
    reductions: int = 0
    #: It sent to single ranks, as pipelines and experts do; it communicated inside a forward pass.
    sends: bool = False
    communicates_in_forward: bool = False
    #: Where it drew random numbers, other than for dropout, in a forward pass.
    drew_at: Place | None = None
    #: For each step that it asked of a loss scaler, whether the scale was too large for it.
    skips: list[bool] = field(default_factory=list)
    #: Where it skipped one though the scale had fallen below 1.
    never_finite_at: Place | None = None
    #: How many backward passes in float16 left gradients that are not finite.
    overflows: int = 0
    #: The parameters of which it holds no element, as it may under FSDP.
    empty: set[str] = field(default_factory=set)
    #: Subjects and reasons.
    unchecked: set[tuple[str, str]] = field(default_factory=set)
    #: As in `Step`, at its end.
    epoch: int = 0
    is_last: bool = False
    stopped: bool = False


@dataclass(eq=False)
class Opening:
    """A reference rank is about to use a model, and asks which weights to give it."""

    model: int
    weights: list[Weight]


@dataclass(eq=False)
class Adoption:
    #: New local tensors, by position in the opening's list.
    values: dict[int, torch.Tensor] = field(default_factory=dict)
    #: By how much the twin is to nudge them.
    nudge: float = 0
    #: As in the launch's period.
    skips: list[bool] = field(default_factory=list)
    #: Nothing more will be compared.
    stop: bool = False


@dataclass(frozen=True)
class Slot:
    """Stands for a tensor among an op's arguments."""

    index: int


@dataclass(eq=False)
class Step:
    """A DTensor op, a redistribution, or a tensor that was declared distributed."""

    #: An overload, `redistribute` or `from_local`.
    op: str
    #: Equal on the ranks that take the step together: the op, the mesh's ranks, and the user's call stack.
    key: tuple[str, Ranks, int]
    #: Counts the optimizer's steps.
    epoch: int
    position: tuple[int | None, str | None, str | None]
    place: Place
    inputs: list[Held]
    #: What it returns, then what it writes to without returning it. None for what is no DTensor.
    results: list[Held | None]
    #: Positional and keyword arguments; None if the op cannot be run again.
    arguments: Any = None
    #: Whether a false `Replicate` is a fault here. Weights that are still being set up may hold anything.
    binding: bool = True

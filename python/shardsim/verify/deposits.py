"""Large tensors go to the judge as soon as they are seen, so that no rank holds copies until its period ends."""

from __future__ import annotations

import collections
from collections.abc import Hashable
from dataclasses import dataclass

import torch

from .packing import LARGE_BYTES
from .protocol import Channel
from .records import NOTHING, Held, Period


@dataclass(eq=False)
class Deposit:
    key: Hashable
    tensor: torch.Tensor


def deposit(channel: Channel, held: Held, key: Hashable) -> Held:
    """What stands for `held` in the period. It replaces the period's last deposit under that key."""
    if held.local.nbytes < LARGE_BYTES:
        return held
    channel.tell(Deposit(key, held.local))
    return Held(NOTHING, held.spread, key)


class Deposits:
    """The judge's end, for one launch."""

    def __init__(self) -> None:
        self._by_rank: dict[int, dict[Hashable, torch.Tensor]] = collections.defaultdict(dict)

    def add(self, rank: int, deposit: Deposit) -> None:
        self._by_rank[rank][deposit.key] = deposit.tensor

    def fill(self, rank: int, period: Period) -> None:
        tensors = self._by_rank.pop(rank, {})
        ports = (port for call in period.calls for port in (*call.inputs.values(), *call.outputs.values()))
        of_ports = (held for port in ports for held in (port.value, *port.terms.values()))
        for held in (*of_ports, *(weight.gradient for weight in period.weights)):
            if held and held.deposit is not None:
                held.local = tensors[held.deposit]

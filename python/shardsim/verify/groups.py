"""Makes `torch.distributed` set its process groups up on the host, whatever backend and address a script names."""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import parse_qs, urlparse

import torch.distributed as dist

from . import _private
from .backend import Backend, Hooks
from .link import Link, Unsupported
from .store import Store


def _spelled(ranks: Sequence[int]) -> str:
    steps = {b - a for a, b in itertools.pairwise(ranks)}
    return f"[{ranks[0]}, {ranks[1]}, ..., {ranks[-1]}]" if len(ranks) > 8 and len(steps) == 1 else str(list(ranks))


def _split_group(parent_pg: Any = None, split_ranks: Sequence[Sequence[int]] = (), *_: object, **__: object) -> Any:
    """PyTorch's own needs NCCL."""
    parent = dist.get_process_group_ranks(parent_pg or dist.group.WORLD)
    for ranks in ([parent[position] for position in split] for split in split_ranks):
        if dist.get_rank() in ranks:
            return dist.new_group(ranks, use_local_synchronization=True, sort_ranks=False)
    return dist.GroupMember.NON_GROUP_MEMBER


class Groups:
    def __init__(self, link: Link, hooks: Hooks) -> None:
        self._link, self._hooks = link, hooks
        # How often the default group has been made. Names of groups start again each time.
        self._worlds = 0
        #: The default group was made for a function under test, which may still ask for it.
        self.made_for_function = False

    def install(self) -> None:
        _private.intercept_groups(self._rendezvous, self._announce, self._make_backend)
        _private.save_checkpoints_at_once()
        _private.count_joined_ranks_at_once()
        link = self._link

        class TCPStore(Store):
            def __init__(self, host_name: str = "", port: int = 0, *unused: object, **ignored: object) -> None:
                super().__init__(link, f"{port}/")
                self.host, self.port = host_name, port

        dist.TCPStore, dist.split_group = TCPStore, _split_group
        initialize = dist.init_process_group

        @functools.wraps(initialize)
        def init_process_group(*arguments: Any, device_id: object = None, **options: Any) -> None:
            if self.made_for_function:
                self.made_for_function = False
                return
            initialize(*arguments, **options)

        dist.init_process_group = dist.distributed_c10d.init_process_group = init_process_group

    def _rendezvous(
        self, url: str, rank: int = -1, world_size: int = -1, **_: object
    ) -> Iterator[tuple[Store, int, int]]:
        query = {key: values[0] for key, values in parse_qs(urlparse(url).query).items()}
        if rank < 0:
            rank = int(query.get("rank", os.environ.get("RANK", self._link.rank)))
        if world_size < 0:
            world_size = int(query.get("world_size", os.environ.get("WORLD_SIZE", self._link.ranks)))
        yield Store(self._link, f"world {self._worlds}/"), rank, world_size

    def _announce(self, size: int, position: int | None, ranks: Sequence[int], name: str) -> None:
        """Before a group is made, on members and others."""
        link = self._link
        if not ranks:
            if (position, size) != (link.rank, link.ranks):
                raise Unsupported(
                    f"asks to be rank {position} of {size}, but is rank {link.rank} of {link.ranks}; "
                    "take both from RANK and WORLD_SIZE, or give that many ranks"
                )
            self._worlds += 1
            self._everyone = link.add_group(range(link.ranks), f"making groups {self._worlds}")
        elif name.isdecimal():
            # Such a group is named by a count, which all ranks must therefore keep in step.
            link.post("barrier", self._everyone, activity=f"enters new_group({_spelled(ranks)})")

    def _make_backend(self, ranks: Sequence[int], name: str) -> Backend:
        link = self._link
        group = link.add_group(ranks or range(link.ranks), f"{self._worlds}/{name}")
        call = f"new_group({_spelled(ranks)})" if ranks else "init_process_group"
        link.settle(link.post("barrier", group, activity=f"enters {call}"))
        return Backend(link, self._hooks, group)

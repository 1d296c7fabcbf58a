"""What a launch runs."""

from __future__ import annotations

import importlib.util
import os
import runpy
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.machinery import PathFinder
from typing import Any

from .._engine import InvalidInput
from . import places

DEFAULT_STEPS = 3
DEFAULT_TIMEOUT = 120.0
LONGEST_TIMEOUT = 365 * 24 * 3600
MOST_RANKS = 4096


@dataclass(frozen=True)
class Program:
    #: A script's path, a module's name, or a function.
    target: str | Callable[..., object]
    arguments: Sequence[Any] = ()
    ranks: int = 1
    is_module: bool = False
    nodes: int = 1
    #: It starts its own ranks, so rank 0 alone runs it from the top.
    spawns: bool = False

    @property
    def name(self) -> str:
        return self.target if isinstance(self.target, str) else getattr(self.target, "__name__", repr(self.target))

    @property
    def ranks_per_node(self) -> int:
        return self.ranks // self.nodes

    def check(self) -> None:
        if not 1 <= self.ranks <= MOST_RANKS:
            raise InvalidInput(f"a launch has from 1 to {MOST_RANKS} ranks, not {self.ranks}")
        if not isinstance(self.target, str):
            return
        if not self.is_module:
            if not os.path.isfile(self.target) and not os.path.isfile(os.path.join(self.target, "__main__.py")):
                raise InvalidInput(f"{self.target}: {'is a folder' if os.path.isdir(self.target) else 'no such file'}")
            return
        # Without importing its packages, which belongs to the ranks.
        folders: Any = [os.getcwd(), *sys.path]
        package, *inner = self.target.split(".")
        spec = package and (PathFinder.find_spec(package, folders) or importlib.util.find_spec(package))
        for name in inner:
            spec = spec and PathFinder.find_spec(name, spec.submodule_search_locations or [])
        if not spec:
            raise InvalidInput(f"no module named '{self.target}'")

    def environment(self, rank: int) -> dict[str, str]:
        """What torchrun sets."""
        node, local_rank = divmod(rank, self.ranks_per_node)
        numbers = {"RANK": rank, "WORLD_SIZE": self.ranks, "ROLE_RANK": rank, "ROLE_WORLD_SIZE": self.ranks}
        numbers |= {"LOCAL_RANK": local_rank, "LOCAL_WORLD_SIZE": self.ranks_per_node}
        numbers |= {"GROUP_RANK": node, "GROUP_WORLD_SIZE": self.nodes, "MASTER_PORT": 29500, "OMP_NUM_THREADS": 1}
        numbers |= {"TORCHELASTIC_RESTART_COUNT": 0, "TORCHELASTIC_MAX_RESTARTS": 0}
        texts = {"MASTER_ADDR": "127.0.0.1", "ROLE_NAME": "default", "TORCHELASTIC_RUN_ID": "none"}
        return texts | {name: str(number) for name, number in numbers.items()}

    def run(self, home: str, name: str = "__main__") -> Any:
        """As `python` would in the folder `home`. A script gives its variables."""
        if not isinstance(self.target, str):
            places.adopt(getattr(getattr(self.target, "__code__", None), "co_filename", os.devnull))
            return self.target(*self.arguments)
        sys.argv = [self.target, *map(str, self.arguments)]
        if self.is_module:
            sys.path.insert(0, home)
            if package := importlib.util.find_spec(self.target.partition(".")[0]):
                for path in package.submodule_search_locations or [package.origin or os.devnull]:
                    places.adopt(path)
            return runpy.run_module(self.target, run_name=name, alter_sys=True)
        path = os.path.abspath(os.path.join(home, self.target))
        places.adopt(path)
        sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
        return runpy.run_path(path, run_name=name)


@dataclass(frozen=True)
class Request:
    subject: Program
    reference: Program | None
    #: The user has named the reference, and so says that the launches are alike.
    vouched: bool
    steps: int
    seed: int
    timeout: float

    def check(self) -> None:
        for program in filter(None, (self.subject, self.reference)):
            program.check()
        if self.steps < 0 or not 0 < self.timeout <= LONGEST_TIMEOUT:
            raise InvalidInput("the steps must not be negative, and the timeout must be above 0 and at most a year")

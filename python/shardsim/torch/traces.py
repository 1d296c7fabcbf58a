"""Remembers the runs of a decomposition, which DTensor makes for every combination of its inputs' placements."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class DeadEnd:
    """A run that failed. It fails again wherever the inputs that it had read by then lie the same."""

    error: Exception
    read: tuple[int, ...]


class Traces:
    """Those of one call."""

    def __init__(self) -> None:
        self._results: dict[tuple[str, ...], Any] = {}
        self._dead_ends: dict[tuple[int, ...], dict[tuple[str, ...], DeadEnd]] = {}
        #: Placements are slow to print or to hash, and a combination mostly repeats the objects of the one before.
        self._latest: tuple[Sequence[object], tuple[str, ...]] = (), ()

    def __len__(self) -> int:
        return len(self._results)

    def _key(self, tried: Sequence[object]) -> tuple[str, ...]:
        aligned = itertools.zip_longest(tried, *self._latest, fillvalue="")
        self._latest = tried, tuple([text if now is before else repr(now) for now, before, text in aligned])
        return self._latest[1]

    def _dead_end(self, key: tuple[str, ...]) -> DeadEnd | None:
        found = (ends.get(tuple(key[at] for at in read)) for read, ends in self._dead_ends.items())
        return next(filter(None, found), None)

    def result(self, tried: Sequence[object], run: Callable[[], Any]) -> Any:
        """What `run` gives for these placements. Where that is a `DeadEnd`, it raises the error."""
        key = self._key(tried)
        if key not in self._results:
            self._results[key] = end = self._dead_end(key) or run()
            if isinstance(end, DeadEnd):
                self._dead_ends.setdefault(end.read, {})[tuple(key[at] for at in end.read)] = end
        if isinstance(result := self._results[key], DeadEnd):
            raise result.error.with_traceback(None)
        return result

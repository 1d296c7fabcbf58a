"""Tells the user's code from that of libraries, so that every report points at a line of the user's."""

from __future__ import annotations

import functools
import importlib.util
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from types import FrameType

_USER, _LIBRARY, _MACHINERY = range(3)
_adopted: list[str] = []


def _folder(path: str) -> str:
    return os.path.join(path, "")


@functools.cache
def _machinery() -> tuple[str, ...]:
    torch = importlib.util.find_spec("torch")
    folders = [os.path.dirname(os.path.dirname(__file__)), *((torch and torch.submodule_search_locations) or ())]
    return tuple(map(_folder, folders))


@functools.cache
def _owner(path: str) -> int:
    if path.startswith(_machinery()) or (path.startswith("<") and path != "<stdin>"):
        return _MACHINERY
    if path.startswith(tuple(_adopted)):
        return _USER
    if f"{os.sep}site-packages{os.sep}" in path or f"{os.sep}dist-packages{os.sep}" in path:
        return _LIBRARY
    return _MACHINERY if path.startswith(_folder(sysconfig.get_path("stdlib"))) else _USER


def adopt(path: str) -> None:
    """Counts an installed file, or the files under a folder, as the user's."""
    _adopted.append(_folder(path) if os.path.isdir(path) else path)
    _owner.cache_clear()


def is_user_file(path: str) -> bool:
    return _owner(path) == _USER


def is_machinery(path: str) -> bool:
    """Whether the file is part of PyTorch, shardsim or Python."""
    return _owner(path) == _MACHINERY


def first_user_place(places: Iterable[tuple[str, int]]) -> tuple[str, int]:
    """Of files and lines, innermost first. Gives `("", 0)` if none is the user's."""
    return next((place for place in places if _owner(place[0]) == _USER), ("", 0))


def scripts_frames(frames: Iterable[traceback.FrameSummary]) -> traceback.StackSummary:
    """Without those that are there only because shardsim runs the script."""
    ours = (_machinery()[0], "<frozen runpy>")
    return traceback.StackSummary.from_list([frame for frame in frames if not frame.filename.startswith(ours)])


def user_frames() -> Iterator[FrameType]:
    """The running calls in the user's code, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if _owner(frame.f_code.co_filename) == _USER:
            yield frame
        frame = frame.f_back


def user_place() -> tuple[str, int]:
    """The file and line of the innermost call in the user's code."""
    frame = next(user_frames(), None)
    return (frame.f_code.co_filename, frame.f_lineno) if frame else ("", 0)

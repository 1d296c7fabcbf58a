"""A working directory for a reference launch: it can read the user's files there, and what it writes stays there."""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import sys
from collections import deque
from pathlib import Path
from typing import Any

import torch

#: Small files are copied, so that even native code cannot write through to the user's. The rest are links.
_LARGEST_COPY, _MOST_COPIED_BYTES, _MOST_ENTRIES = 4 << 20, 32 << 20, 500
#: How far up `..` leads to the user's files.
_PARENTS = 2
_WRITES = os.O_WRONLY | os.O_RDWR


def _entries(folder: str | Path) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def mirror(home: Path, root: Path, scratch: Path) -> Path:
    """Makes a likeness of `home` under `root`, which lies in `scratch`, and gives its path."""
    inside = root / home.relative_to(home.anchor)
    inside.mkdir(parents=True)
    for real, copy in list(zip(home.parents, inside.parents))[:_PARENTS]:
        for entry in _entries(real):
            if entry.path != str(scratch):
                with contextlib.suppress(FileExistsError):
                    (copy / entry.name).symlink_to(entry.path)
    folders, entries, copied = deque([(_entries(home), inside)]), 0, 0
    while folders:
        listed, copy = folders.popleft()
        entries += len(listed)
        for entry in (entry for entry in listed if entry.path != str(scratch)):
            target, is_cheap = copy / entry.name, entries < _MOST_ENTRIES and not entry.name.startswith(".")
            with contextlib.suppress(OSError):
                if (
                    is_cheap
                    and entry.is_dir(follow_symlinks=False)
                    and len(inner := _entries(entry.path)) < _MOST_ENTRIES
                ):
                    target.mkdir()
                    folders.append((inner, target))
                elif (
                    is_cheap
                    and entry.is_file()
                    and entry.stat().st_size <= min(_LARGEST_COPY, _MOST_COPIED_BYTES - copied)
                ):
                    copied += entry.stat().st_size
                    shutil.copy2(entry.path, target)
            if not os.path.lexists(target):
                target.symlink_to(entry.path)
    return inside


class _Unlinker:
    """Before a write, replaces each link on the way to the file: a folder by one of links, the file by a copy."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._busy = False

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and arguments[2] & _WRITES:
            self.unlink(arguments[0], keep_contents=not arguments[2] & os.O_TRUNC)
        elif event in ("os.truncate", "shutil.rmtree"):
            self.unlink(arguments[0], keep_contents=True)
        elif event in ("os.mkdir", "os.remove", "os.rmdir", "os.rename"):
            for path in arguments[: 2 if event == "os.rename" else 1]:
                # A script makes sure of a folder before it, or native code, writes there.
                self.unlink(path, keep_contents=True, last=event == "os.mkdir")

    def unlink(self, name: object, keep_contents: bool, last: bool = True) -> None:
        if self._busy or not isinstance(name, (str, bytes, os.PathLike)):
            return
        path = Path(os.path.abspath(os.fsdecode(name)))
        self._busy = True
        try:
            for step in [*reversed(path.parents), *([path] if last else [])]:
                # Several ranks may be at it together.
                with contextlib.suppress(FileNotFoundError, FileExistsError, IsADirectoryError):
                    if step.is_relative_to(self._root) and step.is_symlink():
                        self._replace(step, keep_contents)
        finally:
            self._busy = False

    def _replace(self, link: Path, keep_contents: bool) -> None:
        real = link.resolve()
        if real.is_relative_to(self._root):
            return
        if real.is_dir():
            link.unlink()
            link.mkdir(exist_ok=True)
            for entry in _entries(real):
                (link / entry.name).symlink_to(entry.path)
        elif real.is_file():
            link.unlink()
            if keep_contents:
                shutil.copy2(real, link)


def move_in(folder: Path, root: Path) -> None:
    """For a rank of the launch that `mirror` made `folder` for."""
    os.chdir(folder)
    os.environ["PWD"] = str(folder)
    unlinker, save = _Unlinker(root), torch.save
    sys.addaudithook(unlinker.hear)

    @functools.wraps(save)
    def save_here(obj: object, f: object, *arguments: Any, **options: Any) -> None:
        unlinker.unlink(f, keep_contents=False)  # It opens the file in C++, where no audit hook sees it.
        save(obj, f, *arguments, **options)

    torch.save = save_here

"""Gives a command that is written in Python the program's text, JSON, JUnit, HTML, baselines and exit status."""

from __future__ import annotations

import argparse
import json
import os
import re
import sys
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TextIO

from . import _engine
from .results import Unchecked, plain_json

_COLOR = re.compile(r"\x1b\[[0-9;]*m")


def without_color(text: str) -> str:
    return _COLOR.sub("", text)


def add_report_flags(parser: argparse.ArgumentParser) -> None:
    """The flags that `Report` reads."""
    add = parser.add_argument
    add("--json", action="store_true", help="print one JSON object a line, and nothing else")
    add("--junit", default="", metavar="FILE", help="write a JUnit XML report")
    add("--html", default="", metavar="FILE", help="write the report as a page")
    add("--baseline", default="", metavar="FILE", help="fail only on findings that this file does not list")
    add("--write-baseline", default="", metavar="FILE", help="write this run's findings as a baseline")
    add("--fail-unchecked", action="store_true", help="fail where something that you asked about was not judged")


def _writer(stream: TextIO) -> Callable[[str], None]:
    return lambda text: print(text if stream.isatty() else without_color(text), end="", file=stream, flush=True)


def _bytes(text: str) -> bytes:
    """Takes the surrogates too that stand for a file name's stray bytes."""
    return text.encode(errors="replace")


class Report:
    """Takes a command's results one by one. Make it before the work starts, since it refuses bad paths.

    Args:
        command: Names the JUnit suite.
        noun: What the summary calls a result.
        options: Parsed by a parser with `add_report_flags`.
        inputs: Files that no report may replace.
        out: Stands for standard output.
    """

    def __init__(
        self,
        command: str,
        noun: str,
        options: argparse.Namespace,
        *,
        inputs: Iterable[str | os.PathLike[str]] = (),
        out: TextIO | None = None,
    ) -> None:
        paths = {key: os.fsencode(getattr(options, key)) for key in ("junit", "html", "baseline", "write_baseline")}
        self._report = _engine.Report(
            name=command,
            noun=noun,
            json=options.json,
            fail_unchecked=options.fail_unchecked,
            inputs=[os.fsencode(path) for path in inputs],
            out=_writer(out or sys.stdout),
            error=_writer(sys.stderr),
            **paths,
        )

    def add(
        self,
        name: str,
        status: str,
        *,
        message: str = "",
        details: str = "",
        findings: Iterable[str] = (),
        unchecked: Iterable[Unchecked] = (),
        data: Mapping[str, Any] | None = None,
        text: str | None = None,
        file: str = "",
        line: int = 0,
        seconds: float = 0,
        tables: Mapping[str, Iterable[Sequence[object]]] | None = None,
        figure: str = "",
    ) -> bool:
        """Prints a result. Returns whether it fails only as the baseline lists.

        Args:
            status: `pass`, `fail`, `invalid` or `untested`.
            message: One sentence.
            details: The whole report, for JUnit and the page.
            findings: What is wrong, in words that stay the same from run to run, for baselines.
            data: The JSON row's keys besides `name`, `status`, `unchecked` and `seconds`.
            text: For the terminal, without what is unchecked. By default the status, the name and the details.
            tables: For the page, by title. The first row of each is its heading.
            figure: For the page, as the engine has drawn it.
        """
        if text is None:
            text = f"{status.upper()}  {name}\n{textwrap.indent(details or message, ' ' * 6)}"
        texts = {"name": name, "message": message, "details": details, "text": text, "file": file, "figure": figure}
        return self._report.add(
            status=status,
            findings=[_bytes(finding) for finding in findings],
            unchecked=[(_bytes(entry.subject), _bytes(entry.reason)) for entry in unchecked],
            data=_bytes(json.dumps(plain_json(dict(data or {})), ensure_ascii=False)),
            line=line,
            seconds=float(seconds),
            tables=[
                (title, [[_bytes(str(cell)) for cell in row] for row in rows]) for title, rows in (tables or {}).items()
            ],
            **{key: _bytes(value) for key, value in texts.items()},
        )

    def finish(self) -> int:
        """Prints the summary, writes the files and gives the exit status. Raises if a file could not be written."""
        return self._report.finish()

"""The set-up and the layer check, on stand-ins for the package manager and the tree."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts"


def set_up(folder, boost, apt_status=0):
    """Runs the set-up where only that Boost package is installed. Gives the result and what apt was asked."""
    listing = f'[ "$4" = "libboost1.*-dev" ] && echo "installed {boost}"' if boost else "exit 1"
    tools = {"dpkg-query": listing, "apt-get": f'echo "$@" >> {folder}/asked; [ $1 = update ] || exit {apt_status}'}
    for name, body in (tools | {"sudo": 'exec "$@"'}).items():
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)
    script = f'source "{SCRIPTS}/common.sh"; install_packages "${{BUILD_PACKAGES[@]}}"'
    environment = os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-c", script], env=environment, capture_output=True, text=True)
    return done, (folder / "asked").read_text().split()


@pytest.mark.parametrize(
    ("installed", "wanted"),
    [
        (None, "libboost-context-dev"),
        ("libboost1.74-dev", "libboost-context1.74-dev"),
        ("libboost1.83-dev", "libboost-context1.83-dev"),
    ],
)
def test_set_up_takes_the_boost_that_is_there_and_removes_nothing(installed, wanted, tmp_path):
    done, asked = set_up(tmp_path, installed)
    assert done.returncode == 0, done.stderr
    assert [word for word in asked if "boost" in word] == [wanted]
    assert "--no-remove" in asked


def test_set_up_stops_where_apt_refuses(tmp_path):
    done, _ = set_up(tmp_path, None, apt_status=100)
    assert done.returncode == 2
    assert "nothing was removed" in done.stderr


@pytest.mark.parametrize(
    ("file", "include", "fault"),
    [
        ("sim/high/a.cpp", '"low/b.hpp"', None),
        ("low/a.cpp", '"sim/high/b.hpp"', "low/a.cpp:1: low/ may not include sim/high/b.hpp"),
        ("low/a.cpp", "<mpi.h>", "may not include mpi.h"),
        ("sim/other/a.cpp", "<vector>", "not in docs/architecture.md"),
    ],
)
def test_a_folder_may_use_only_those_before_it(file, include, fault, tmp_path):
    for name, text in {"docs/architecture.md": "| `low/`, `sim/high/` | job |", file: f"#include {include}"}.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    done = subprocess.run([sys.executable, SCRIPTS / "check-layers", tmp_path], capture_output=True, text=True)
    assert done.returncode == (1 if fault else 0)
    assert (fault or "uses only") in done.stdout

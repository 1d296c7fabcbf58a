"""Holds the backend of `verify` to gloo's results, call by call."""

import multiprocessing
import os
import runpy
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

from shardsim.verify.command import verify_arguments  # noqa: E402

SCRIPT = str(Path(__file__).with_name("scripts") / "every_call.py")
RANKS = 3


def run_on_gloo(rank, folder):
    os.environ.update(RANK=str(rank), GLOO_SOCKET_IFNAME="lo")
    torch.set_num_threads(1)
    sys.argv = [SCRIPT, str(folder)]
    runpy.run_path(SCRIPT, run_name="__main__")


def assert_same(got, want, where):
    if isinstance(want, torch.Tensor):
        torch.testing.assert_close(got, want, msg=lambda text: f"{where}: {text}")
    elif isinstance(want, dict):
        assert got.keys() == want.keys(), where
        for key in want:
            assert_same(got[key], want[key], f"{where}, {key}")
    elif isinstance(want, (list, tuple)):
        for position, pair in enumerate(zip(got, want, strict=True)):
            assert_same(*pair, f"{where}[{position}]")
    else:
        assert got == want, where


def test_every_call_gives_what_gloo_gives(tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "gloo"
    ours.mkdir()
    theirs.mkdir()
    verify_arguments(["-n", str(RANKS), "--no-reference", "--steps", "0", SCRIPT, str(ours)]).require()

    context = multiprocessing.get_context("fork")
    processes = [context.Process(target=run_on_gloo, args=(rank, theirs), daemon=True) for rank in range(RANKS)]
    for process in processes:
        process.start()
    for process in processes:
        process.join(120)
    assert [process.exitcode for process in processes] == [0] * RANKS
    for rank in range(RANKS):
        got, want = (torch.load(folder / f"{rank}.pt") for folder in (ours, theirs))
        assert len(want) > 100
        assert_same(got, want, f"rank {rank}")

"""The program's options and reports in Python, and for commands that are written in it."""

import argparse
import inspect
import io
import json
import re
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import shardsim
from shardsim.reports import Report, add_report_flags

GATHER = {"mesh": 2, "tensors": {"x": {"shape": [4], "placements": "S(0)"}}, "program": "y = redistribute(x, [R])"}
WRONG_RELU = """\
name: relu
mesh: 2
rules: {aten.relu.default: ["P(sum) -> P(sum)"]}
tensors: {x: {shape: [16], placements: [P(sum)]}}
program: y = relu(x)
"""
RULE_FILE = {"mesh": 2, "tensors": {"x": {"shape": [3]}}, "call": "relu(x)"}
COMMAND = Path(shardsim.__file__).parent / "shardsim"


@pytest.mark.parametrize("command", ["run", "check", "discover", "explain"])
def test_every_flag_is_a_keyword(command):
    usage = subprocess.run([COMMAND, command, "--help"], capture_output=True, text=True).stdout
    flags = {flag.replace("-", "_") for flag in re.findall(r"^  --([a-z-]+)", usage, re.M)}
    renamed = {"plugin": "plugins", "no_variants": "variants"}
    without_effect = {"json", "summary"} | ({"timeout"} if command != "run" else set())
    without_effect |= {"seed"} if command == "explain" else set()
    keywords = inspect.signature(getattr(shardsim, command)).parameters
    assert {renamed.get(flag, flag) for flag in flags - without_effect} - set(keywords) == set()


def test_options_reach_the_engine():
    transposing = GATHER | {"mesh": [2, 2], "tensors": {"x": {"shape": [4, 4], "placements": "S(0), S(1)"}}}
    transposing["program"] = "y = redistribute(x, [S(1), S(0)])"
    assert shardsim.run(transposing, planner="stepwise")[0].traffic > shardsim.run(transposing)[0].traffic
    assert "memory limit" in shardsim.run(GATHER, memory_limit=16)[0].reason
    assert "schedule_seed=7" in str(shardsim.run(WRONG_RELU, schedule_seed=7, threads=1))
    assert len(shardsim.check(op="aten.neg.default", calls=2, variants=True)) > 1
    with pytest.raises(shardsim.InvalidInput, match="direct or stepwise"):
        shardsim.run(GATHER, planner="best")


def test_reports_and_baselines(tmp_path):
    scenario, known = tmp_path / "relu.yaml", tmp_path / "known.json"
    scenario.write_text(WRONG_RELU)
    (result,) = shardsim.run(scenario, junit=tmp_path / "a.xml", html=tmp_path / "a.html", write_baseline=known)
    assert result.failure.location == f"{scenario}:5"
    with pytest.raises(AssertionError, match=r"relu\.yaml:5: wrong-result"):
        result.require()
    assert ElementTree.parse(tmp_path / "a.xml").getroot().get("failures") == "1"
    assert "class=wrong" in (tmp_path / "a.html").read_text()

    excused = shardsim.run(scenario, baseline=known)
    assert excused
    assert (excused[0].status, excused[0].known) == ("fail", True)
    with pytest.raises(shardsim.InvalidInput, match="is an input"):
        shardsim.run(scenario, junit=scenario)


def test_what_was_not_checked():
    rule_file = RULE_FILE | {"rules": ["R -> R", "S(0) -> S(0) if even"]}
    (result,) = shardsim.check(rule_file)
    assert [entry.subject for entry in result.unchecked] == ["S(0) -> S(0) if even"]
    assert (result.status, shardsim.check(rule_file, fail_unchecked=True)[0].status) == ("untested", "fail")
    assert shardsim.run(GATHER, fail_unchecked=True)[0].unchecked == []


def test_a_command_written_in_python_gets_every_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parser = argparse.ArgumentParser()
    add_report_flags(parser)
    out = io.StringIO()
    options = parser.parse_args(["--json", "--junit", "a.xml", "--html", "a.html", "--fail-unchecked"])
    report = Report("fold", "sheet", options, out=out)
    report.add("a4", "pass", data={"folds": 7}, unchecked=[shardsim.Unchecked("corner", "hidden")])
    report.add("a5", "pass", tables={"Folds": [["Count"], ["<8"]]})
    assert report.finish() == 1
    rows = [json.loads(line) for line in out.getvalue().splitlines()]
    assert [(row["status"], row.get("folds")) for row in rows] == [("fail", 7), ("pass", None)]
    assert ElementTree.parse("a.xml").find(".//failure").get("message") == "not checked: corner: hidden"
    assert "<td>&lt;8" in Path("a.html").read_text()


def test_numpy_dtypes_and_integers_are_arguments():
    tensor = {"shape": np.array([4]), "dtype": np.float16, "placements": "S(0)"}
    (result,) = shardsim.run(GATHER | {"tensors": {"x": tensor}}, mesh=np.int64(4), seed=np.uint8(3))
    assert result.traffic == 24
    assert shardsim.Tensor(np.array([2]), np.dtype("int8")).to(np.bool_).dtype == "bool"
    scale = shardsim.Op(
        "my::scale(Tensor x, int by, ScalarType dtype) -> Tensor",
        lambda x, by, dtype: (x * by).astype(dtype),
        "S(0) -> S(0)",
        examples=[{"x": shardsim.Tensor([3], np.float32), "by": np.int64(1), "dtype": np.float64}],
    )
    assert shardsim.check(scale, calls=2)


def test_a_tensor_leaves_only_as_a_copy():
    with pytest.raises(BufferError):
        shardsim.Tensor.from_dlpack(np.ones(2)).__dlpack__(copy=False)


def test_the_command_ends_quietly_on_a_closed_pipe(python):
    code = "import os, sys; from shardsim.__main__ import main; r, w = os.pipe(); os.close(r); os.dup2(w, 1); main()"
    done = python("-c", code, "ops")
    assert (done.returncode, done.stderr) == (-signal.SIGPIPE, "")


def test_the_program_hands_over_to_python():
    environment = {"SHARDSIM_PYTHON": sys.executable}
    done = subprocess.run([COMMAND, "audit", "--help"], capture_output=True, text=True, env=environment)
    assert (done.returncode, done.stdout.startswith("usage: shardsim audit")) == (0, True)


@pytest.mark.parametrize(("leaves", "then", "status"), [(0, f"shardsim.run({GATHER})", 1), (3, "time.sleep(999)", 3)])
def test_an_exit_on_one_process_ends_the_job(python, leaves, then, status):
    code = f"""
import os, sys, time, shardsim
shardsim.run({GATHER})
if os.environ["OMPI_COMM_WORLD_RANK"] == "1":
    sys.exit({leaves})
{then}
"""
    done = python("-c", code, processes=2)
    assert done.returncode == status
    assert leaves or "process 1 has exited" in done.stderr


def test_green_pytest_with_an_expected_failure_exits_0_under_mpirun(python, tmp_path):
    (tmp_path / "test_job.py").write_text(f"""
import pytest, shardsim
@pytest.mark.xfail
def test_known():
    assert shardsim.run({WRONG_RELU!r})
""")
    done = python("-m", "pytest", "-p", "no:cacheprovider", "test_job.py", processes=2)
    assert done.returncode == 0, done.stdout + done.stderr

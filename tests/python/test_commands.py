import json
from pathlib import Path

import numpy as np
import pytest
from conftest import Python

import shardsim

MATMUL = {
    "name": "matmul",
    "mesh": 3,
    "tensors": {"a": {"shape": [4, 7], "placements": "S(1)"}, "b": {"shape": [7, 2], "placements": "S(0)"}},
    "program": ["c = mm(a, b)", "d = relu(c)"],
}
WRONG_RELU = MATMUL | {"name": "wrong relu", "rules": {"aten.relu.default": ["P(sum) -> P(sum)"]}}
MM_RULES = {"name": "mm", "tensors": {"a": {"shape": [3, 4]}, "b": {"shape": [4, 2]}}, "call": "mm(a, b)"}


def test_run_takes_dicts_text_and_paths(tmp_path: Path) -> None:
    (tmp_path / "matmul.json").write_text(json.dumps(MATMUL))
    text = "mesh: 2\ntensors: {x: {shape: [3], placements: S(0)}}\nprogram: y = neg(x)"
    results = shardsim.run([MATMUL, text, tmp_path])
    assert results
    assert [result.traffic > 0 for result in results] == [True, False, True]


def test_arrays_serve_as_values() -> None:
    scenario = {"mesh": 2, "tensors": {"x": {"shape": [2], "values": np.array([1, np.inf])}}, "program": "y = neg(x)"}
    assert shardsim.run(scenario | {"expect": {"tensors": {"y": {"values": [-1, -np.inf]}}}})
    assert not shardsim.run(scenario | {"expect": {"tensors": {"y": {"values": [-1, np.inf]}}}})


def test_failure_reads_well_in_an_assertion() -> None:
    results = shardsim.run([MATMUL, WRONG_RELU])
    failure = results["wrong relu"].failure
    assert (failure.kind, failure.line, failure.text) == ("wrong-result", 2, "d = relu(c)")
    with pytest.raises(AssertionError, match=r"1 pass, 1 fail; first <FAIL wrong relu: wrong-result at line 2"):
        assert results
    with pytest.raises(AssertionError, match=r"P\(sum\) -> P\(sum\)"):
        results.require()


def test_a_result_has_the_layouts_of_a_program_written_by_hand() -> None:
    by_hand = MATMUL | {"reference": "c = mm(a, b)", "program": "c = mm(to_local(a), to_local(b))"}
    assert shardsim.run(by_hand)[0].layouts == {"c": "[P(sum)]"}


def test_run_options_reach_the_engine() -> None:
    assert shardsim.run(MATMUL, strict=True)[0].failure.kind == "refused"
    assert shardsim.run(MATMUL, mesh=1)[0].traffic == 0
    assert shardsim.run(MATMUL, drift=True)[0].drift < 1e-5
    assert shardsim.run([MATMUL, WRONG_RELU], filter="matmul")


def test_nothing_checked_is_no_pass() -> None:
    assert not shardsim.run([])
    assert not shardsim.run(MATMUL, filter="no such name")


def test_bad_input() -> None:
    invalid, valid = shardsim.run([MATMUL | {"program": "c = mmm(a, b)"}, MATMUL])
    assert invalid.status == "invalid"
    assert "unknown op 'mmm'" in repr(invalid)
    assert valid
    with pytest.raises(shardsim.InvalidInput, match="nowhere"):
        shardsim.run("nowhere.yaml")


def test_check() -> None:
    assert shardsim.check(MM_RULES | {"rules": ["S(1), S(0) -> P(sum)"], "unsound": ["P(sum), P(sum) -> P(sum)"]})
    (result,) = shardsim.check(MM_RULES | {"rules": ["S(0), R -> S(0)", "P(max), R -> P(max)"]})
    assert result.refuted == ["P(max), R -> P(max)"]
    assert result.rules[1].counterexample["inputs"]
    assert "P(max), R -> P(max)" in repr(result)
    assert shardsim.check(op="aten.neg.default", calls=8)


def test_discover() -> None:
    (found,) = shardsim.discover(MM_RULES | {"mesh": 2})
    assert "S(1), S(0) -> P(sum)" in found.rules
    assert "P(sum), P(sum) -> P(sum)" not in found.rules


def test_explain() -> None:
    (explanation,) = shardsim.explain(MATMUL)
    assert explanation.data["traffic"] == shardsim.run(MATMUL)[0].traffic
    assert "P(sum)" in str(explanation)
    assert not shardsim.explain(MATMUL, strict=True)


def test_command_runs_the_native_program(python: Python, tmp_path: Path) -> None:
    (tmp_path / "wrong.json").write_text(json.dumps(WRONG_RELU))
    done = python("-m", "shardsim", "run", "--json", "wrong.json")
    assert (done.returncode, json.loads(done.stdout)["status"]) == (1, "fail")


def test_audit_needs_a_subject_and_pytorch(python: Python) -> None:
    assert python("-m", "shardsim", "audit").returncode == 2
    code = "import sys; sys.modules['torch'] = None; from shardsim.__main__ import main; sys.exit(main())"
    done = python("-c", code, "audit", "--all")
    assert (done.returncode, done.stderr) == (2, "shardsim: this needs PyTorch: pip install 'shardsim[torch]'\n")


def test_every_process_under_mpirun_gets_the_results(python: Python, tmp_path: Path) -> None:
    (tmp_path / "job.py").write_text(f"""
import os, shardsim
sizes = set()
def double(x):
    sizes.add(len(x))
    return 2 * x
op = shardsim.Op("my::double(Tensor x) -> Tensor", double, "S(0) -> S(0)", shapes=lambda x: x)
own = {{"mesh": 2, "tensors": {{"x": {{"shape": [3], "placements": "S(0)"}}}}, "program": "y = my.double(x)"}}
results = shardsim.run([{MATMUL}, {WRONG_RELU}, own], ops=[op])
with open(os.environ["OMPI_COMM_WORLD_RANK"], "w") as file:
    print([result.status for result in results], sorted(sizes - {{3}}), file=file)
""")
    done = python("job.py", processes=2)
    assert done.returncode == 0, done.stderr
    # The judge, on process 0, tries a user's rule again on every rank's piece.
    assert (tmp_path / "0").read_text() == "['pass', 'fail', 'pass'] [1, 2]\n"
    assert (tmp_path / "1").read_text() == "['pass', 'fail', 'pass'] [1]\n"


def test_a_process_that_stops_under_mpirun_is_named(python: Python, tmp_path: Path) -> None:
    (tmp_path / "job.py").write_text("""
import os, signal, shardsim
def stop(x):
    if os.environ["OMPI_COMM_WORLD_RANK"] == "1":
        os.kill(os.getpid(), signal.SIGSTOP)
    return x
op = shardsim.Op("my::stop(Tensor x) -> Tensor", stop, "S(0) -> S(0)", shapes=lambda x: x)
tensors = {"x": {"shape": [4], "placements": "S(0)"}}
shardsim.run({"mesh": 2, "tensors": tensors, "program": "y = my.stop(x)"}, ops=[op], timeout=1)
""")
    done = python("job.py", processes=2)
    assert done.returncode != 0
    assert "process 1 stopped" in done.stderr, done.stderr

import importlib.util
import itertools
import json
import os
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
from conftest import Python

import shardsim

HAS_TORCH = importlib.util.find_spec("torch") is not None
pytestmark = pytest.mark.skipif(not HAS_TORCH, reason="PyTorch is not installed")
if HAS_TORCH:
    import shardsim.torch
    from shardsim.torch.workers import Lost, forked_map

USER_OPS = Path(__file__).with_name("user_ops.py")
FAULTS = {
    "aten.mse_loss.default": "S(0), S(0) -> P(avg)",
    "aten.mse_loss_backward.default": "R, S(0), S(0) -> S(0)",
    "aten.gather.default": "S(1), S(1) -> S(1)",
    "aten.embedding_dense_backward.default": "S(0), S(0) -> P(sum)",
    "aten.fill_.Scalar": "P(sum) -> P(sum)",
    "aten.linalg_vector_norm.default": "P(max) -> P(max)",
    "aten.sum.default": "P(sum) -> P(sum)",
    # Only with floats into integers; only with integers; only with ties.
    "aten.copy_.default": "P(sum), P(sum) -> P(sum)",
    "aten.add.Tensor": "P(sum), R -> P(sum)",
    "aten.argmax.default": "S(1) -> R",
}
SOUND = {
    "aten.mm.default": "S(1), S(0) -> P(sum)",
    "aten.bmm.default": "S(0), S(0) -> S(0)",
    "aten.embedding.default": "S(0), R -> MaskP",
    "aten._softmax.default": "S(0) -> S(0)",
    # DTensor rewrites the size argument of one, and applies the other's rule only to equal shards.
    "aten.expand.default": "S(0) -> S(0)",
    "aten.mean.default": "S(0) -> P(avg)",
    # It holds for sorted boundaries, and no others are valid.
    "aten.bucketize.Tensor": "R, S(0) -> P(sum)",
}


@pytest.fixture(scope="module")
def audited() -> shardsim.Results[shardsim.CheckResult]:
    return shardsim.torch.audit(*FAULTS, *SOUND, "aten._fft_c2c.default")


@pytest.mark.parametrize("op", FAULTS)
def test_finds_known_fault(audited: shardsim.Results[shardsim.CheckResult], op: str) -> None:
    assert FAULTS[op] in audited[op].refuted


@pytest.mark.parametrize("op", SOUND)
def test_clears_sound_op(audited: shardsim.Results[shardsim.CheckResult], op: str) -> None:
    assert audited[op]
    assert SOUND[op] in [rule.rule for rule in audited[op].rules]


def test_op_with_a_handler_runs_on_dtensor(audited: shardsim.Results[shardsim.CheckResult]) -> None:
    assert audited["aten.argmax.default"].source == "handler"
    assert "S(0) -> R" in [rule.rule for rule in audited["aten.argmax.default"].rules]


def test_op_that_cannot_be_exercised_says_why(audited: shardsim.Results[shardsim.CheckResult]) -> None:
    assert audited["aten._fft_c2c.default"].status == "untested"
    assert "dtype" in audited["aten._fft_c2c.default"].reason


def test_script_fails_for_the_fault_and_for_nothing_else(
    audited: shardsim.Results[shardsim.CheckResult], python: Python, tmp_path: Path
) -> None:
    script = next(rule.script for rule in audited["aten.fill_.Scalar"].rules if rule.rule == "P(sum) -> P(sum)")
    (tmp_path / "fault.py").write_text(script)
    (tmp_path / "sound.py").write_text(script.replace("fill_.Scalar", "mul_.Scalar"))
    assert "shardsim" not in script
    assert "are not" in python("fault.py").stderr
    assert "DTensor agrees" in python("sound.py").stdout


def test_script_gathers_a_result_whose_dtype_gloo_lacks(
    audited: shardsim.Results[shardsim.CheckResult], python: Python, tmp_path: Path
) -> None:
    script = next(rule.script for rule in audited["aten.add.Tensor"].rules if rule.rule == "P(sum), P(sum) -> P(sum)")
    (tmp_path / "fault.py").write_text(script)
    assert "gloo has no int16" in script
    assert "are not" in python("fault.py").stderr


def test_rule_that_only_a_filled_cache_brings_about_is_noted_and_not_accused() -> None:
    result = shardsim.torch.audit("aten.channel_shuffle.default")[0]
    assert "S(1) -> _S(1, 4)" not in result.refuted
    assert "only after other calls" in str([*result.notes, *result.unchecked])


def test_users_ops_from_the_command_line(python: Python, tmp_path: Path) -> None:
    files = ["--emit", "scripts", "--junit", "report.xml", "--write-baseline", "known.txt"]
    done = python("-m", "shardsim", "audit", "--import", USER_OPS, "--json", *files)
    rows = {row["name"]: row for row in map(json.loads, done.stdout.splitlines())}
    refuted = {name: [r["rule"] for r in row["rules"] if r["verdict"] == "refuted"] for name, row in rows.items()}
    assert done.returncode == 1, done.stderr
    assert rows["demo.gate.default"]["status"] == "pass"
    assert refuted == {
        "demo.gate.default": [],
        "demo.leaky_gate.default": ["P(sum), R -> P(sum)"],
        "demo.shift.default": ["cache key omits by"],
        "demo.triples.default": ["S(0) -> S(0)"],
    }
    assert len(list(ElementTree.parse(tmp_path / "report.xml").iter("failure"))) == 3
    assert "are not close" in python("scripts/demo-shift-default-1.py").stderr
    assert python("-m", "shardsim", "audit", "--import", USER_OPS, "--baseline", "known.txt").returncode == 0


OPERAND_FAULTS = {
    "demo.add_to_first.default": "P(sum), P(sum) -> P(sum)",
    "demo.add_leading.default": "S(0), S(0) -> S(0)",
    "demo.trust_strides.default": "S(0) -> S(0)",
    "demo.norm_backward.default": "S(0), S(0), R, S(0) -> S(0), R",
}


@pytest.fixture(scope="module")
def users() -> shardsim.Results[shardsim.CheckResult]:
    import operand_ops  # noqa: F401

    return shardsim.torch.audit(*OPERAND_FAULTS, "demo.scale.default", "demo.fours.default")


@pytest.mark.parametrize("op", OPERAND_FAULTS)
def test_fault_that_needs_unlike_operands(users: shardsim.Results[shardsim.CheckResult], op: str) -> None:
    assert users[op].refuted == [OPERAND_FAULTS[op]]


def test_guess_that_a_rule_cannot_take_is_no_accusation(users: shardsim.Results[shardsim.CheckResult]) -> None:
    assert users["demo.scale.default"]
    fours = users["demo.fours.default"]
    assert fours.status == "untested"
    assert [entry.subject for entry in fours.unchecked] == ["S(0), R -> S(0)"]
    assert "shardsim.torch.example" in fours.reason


def test_unchecked_fails_on_request(python: Python) -> None:
    ops = ["--import", USER_OPS.with_name("operand_ops.py"), "--op", "demo.fours", "--op", "demo.scale"]
    done = python("-m", "shardsim", "audit", *ops, "--json", "--fail-unchecked")
    rows = [(row["status"], len(row["unchecked"])) for row in map(json.loads, done.stdout.splitlines())]
    assert (done.returncode, rows) == (1, [("fail", 1), ("pass", 0)])


def test_discover_takes_a_custom_op() -> None:
    import operand_ops

    found = shardsim.discover(operand_ops.scale)[0]
    assert {"S(0), R -> S(0)", "S(1), S(0) -> S(1)", "P(sum), R -> P(sum)"} <= set(found.rules)
    assert "S(0), R -> S(0)" not in found.missing
    assert "P(sum), R -> P(sum)" in found.missing


def test_discover_imports_an_op_without_a_strategy(python: Python, tmp_path: Path) -> None:
    (tmp_path / "bare.py").write_text(
        "import torch\n"
        "@torch.library.custom_op('bare::swiglu', mutates_args=())\n"
        "def swiglu(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:\n"
        "    return torch.nn.functional.silu(a) * b\n"
    )
    row = json.loads(python("-m", "shardsim", "discover", "--import", "bare.py", "--json").stdout)
    assert {"S(1), S(1) -> S(1)", "R, P(sum) -> P(sum)"} <= set(row["missing"])
    assert "P(sum), R -> P(sum)" not in row["rules"]


def test_unknown_op_names_the_nearest() -> None:
    with pytest.raises(shardsim.InvalidInput, match=r"did you mean 'aten\.gather\.default'"):
        shardsim.torch.audit("aten.gathr.default")


def test_other_pytorch_version_is_refused(python: Python) -> None:
    done = python("-c", "import torch; torch.__version__ = '2.3.0'; import shardsim.torch")
    assert "tested with PyTorch 2.14, but 2.3.0 is installed" in done.stderr


def test_version_that_only_imports_is_refused_at_the_call(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("torch.__version__", "2.13.0")
    with pytest.raises(ImportError, match=r"tested with PyTorch 2\.14, but 2\.13\.0"):
        shardsim.torch.audit("aten.mm.default")


def test_job_that_dies_or_hangs_costs_only_itself() -> None:
    def job(index: int, crash: Lost | None) -> int:
        if index == 1 or (index == 3 and crash is None):
            os._exit(3)
        time.sleep(600 if index == 2 else 0)
        return index

    assert list(forked_map(job, 4, processes=2, timeout=5)) == [
        0,
        Lost("its process exited with status 3", crashed=True),
        Lost("it took more than 5 seconds"),
        3,
    ]


def test_a_failed_trace_stands_only_for_those_that_start_alike():
    from shardsim.torch.traces import DeadEnd, Traces

    def run(tried):
        ran.append(tried)
        if tried[0] == "P":
            return DeadEnd(RuntimeError("first"), (0,))
        return DeadEnd(RuntimeError("both"), (0, 1)) if tried[0] != tried[1] else tried[2]

    def outcome(tried):
        try:
            return traces.result(tried, lambda: run(tried))
        except RuntimeError as error:
            return str(error)

    ran, traces, combinations = [], Traces(), list(itertools.product("RSP", repeat=3))
    wanted = ["first" if a == "P" else "both" if a != b else c for a, b, c in combinations]
    assert [outcome(tried) for tried in combinations * 2] == wanted * 2
    assert len(ran) == 1 + 4 + 6


@pytest.fixture(params=["4", "7"])
def hash_seed(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PYTHONHASHSEED", request.param)


def test_verdict_on_a_decomposition_does_not_follow_the_hash_seed(hash_seed: None, python: Python) -> None:
    """Left to itself, DTensor picks the wrong rule under only one of these seeds."""
    done = python("-m", "shardsim", "audit", "--op", "aten.take.default", "--json")
    assert json.loads(done.stdout)["status"] == "fail"

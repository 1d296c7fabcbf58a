"""The Python functions and their results."""

import json
from pathlib import Path

import numpy as np
import pytest

import shardsim

HERE = Path(__file__).parent
MATMUL = {
    "name": "mm",
    "mesh": 4,
    "tensors": {"x": {"shape": [8, 16], "placements": "S(1)"}, "w": {"shape": [16, 4], "placements": "S(0)"}},
    "program": "y = relu(mm(x, w))",
}


def test_run():
    results = shardsim.run([MATMUL, HERE / "failing.yaml"], seed=1, mesh=2, drift=True, timeout=20)
    assert isinstance(results, shardsim.Results)
    assert not results
    right, wrong = results["mm"], results[1]
    assert isinstance(right, shardsim.RunResult)
    assert (right.status, right.failure, right.reason) == ("pass", None, "")
    assert min(right.traffic, right.collectives, right.seconds) > 0
    assert right.drift < 1e-4
    assert isinstance(wrong.failure, shardsim.Failure)
    assert (wrong.failure.kind, wrong.failure.line, wrong.failure.text) == ("wrong-result", 1, "y = relu(x)")
    assert wrong.failure.ranks == [0, 1]
    assert wrong.failure.message in str(results)
    assert results.failed == [wrong]
    with pytest.raises(AssertionError, match="a wrong rule"):
        results.require()
    assert shardsim.run(json.dumps(MATMUL), strict=True, filter="mm")[0].failure.kind == "refused"
    with pytest.raises(shardsim.InvalidInput):
        shardsim.run(HERE / "absent.yaml")


def test_check_discover_and_explain():
    assert shardsim.check(HERE / "rules.yaml", seed=2, filter="mean")
    assert shardsim.check(op="aten.neg.default", calls=4)
    [checked] = shardsim.check(HERE / "failing-rules.yaml")
    assert isinstance(checked, shardsim.CheckResult)
    assert checked.refuted == ["P(sum) -> P(sum)"]
    assert (checked.rules[0].rule, checked.rules[0].verdict) == ("P(sum) -> P(sum)", "refuted")
    assert checked.rules[0].counterexample["kind"] == "wrong-result"
    assert json.loads(checked.to_json())["status"] == "fail"
    [found] = shardsim.discover(HERE / "failing-rules.yaml", seed=1)
    assert isinstance(found, shardsim.Discovery)
    assert ("P(max) -> P(max)" in found.rules, found.missing) == (True, [])
    [explained] = shardsim.explain(MATMUL, mesh=2, strict=False)
    assert isinstance(explained, shardsim.Explanation)
    assert explained.data["traffic"] == shardsim.run(MATMUL, mesh=2)[0].traffic


def test_own_op():
    gate = shardsim.Op(
        "my::gate(Tensor a, Tensor b) -> Tensor",
        kernel=lambda a, b: np.maximum(a, 0) * b,
        shapes=lambda a, b: shardsim.Tensor(a.shape, a.dtype),
        rules=lambda a, b: [f"S({d}), S({d}) -> S({d})" for d in range(a.ndim)] + ["P(sum), R -> P(sum)"],
        examples=[{"a": shardsim.Tensor((3, 4)), "b": shardsim.Tensor((3, 4))}],
    )
    assert shardsim.check(gate, calls=4)[0].refuted == ["P(sum), R -> P(sum)"]
    assert shardsim.run(MATMUL | {"program": "y = my.gate(x, x)"}, ops=[gate])
    relu = shardsim.Op("aten.relu.default", rules=["P(sum) -> P(sum)"])
    assert shardsim.run(MATMUL, ops=[relu])[0].failure.kind == "wrong-result"
    assert issubclass(shardsim.Refusal, shardsim.Error)

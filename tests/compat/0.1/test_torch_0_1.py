"""The audit and the export."""

import json

import pytest

import shardsim

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
from torch.distributed.tensor import Partial, Replicate, Shard  # noqa: E402
from torch.distributed.tensor.experimental import register_sharding  # noqa: E402

import shardsim.torch  # noqa: E402


@torch.library.custom_op("old::gate", mutates_args=())
def gate(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return a.relu() * b


gate.register_fake(lambda a, b: torch.empty_like(a))


@register_sharding(torch.ops.old.gate.default)
def _(a, b):
    return [([Replicate()], [Replicate(), Replicate()]), ([Partial()], [Partial(), Replicate()])]


def test_audit():
    shardsim.torch.example(torch.ops.old.gate.default, torch.ones(5, 6), torch.ones(5, 6))
    [result] = shardsim.torch.audit(torch.ops.old.gate.default, seed=1, samples=2, trials=6, jobs=1, timeout=200)
    assert result.status == "fail"
    assert "P(sum), R -> P(sum)" in result.refuted
    assert any("gloo" in rule.script for rule in result.rules)
    assert {"name", "status", "rules", "seconds", "source"} <= set(json.loads(result.to_json()))


@pytest.mark.parametrize("rules", ["shardsim", "dtensor"])
def test_export(rules, tmp_path):
    model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.ReLU(), torch.nn.Linear(8, 4))
    placements = {"0.*": "S(0)", "2.weight": [Shard(1)]}
    exported = shardsim.torch.export(model, (torch.randn(6, 4),), {"tp": 2}, placements, rules=rules, backward=False)
    assert isinstance(exported, shardsim.torch.Exported)
    result = exported.run(seed=1)
    assert result
    assert exported.location(result) is None
    assert all(isinstance(at, shardsim.torch.Location) for at in exported.locations)
    assert len(exported.locations) == len(exported.scenario["program"])
    assert shardsim.explain(exported)
    if rules == "shardsim":
        exported.save(tmp_path / "model.json")
        assert (exported.ops, bool(shardsim.run(tmp_path / "model.json"))) == ([], True)


def test_kernel_on_torch_tensors():
    twice = shardsim.Op("my::twice(Tensor a) -> Tensor", kernel=lambda a: a.mul(2), arrays=shardsim.torch.ARRAYS)
    assert shardsim.run({"mesh": 2, "tensors": {"x": {"shape": [4]}}, "program": "y = my.twice(x)"}, ops=[twice])

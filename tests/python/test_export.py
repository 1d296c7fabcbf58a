import inspect
from pathlib import Path

import pytest

import shardsim

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
from shardsim.torch import export  # noqa: E402

TENSOR_PARALLEL = {
    "self_attn.in_proj_*": "S(0)",
    "self_attn.out_proj.weight": "S(1)",
    "linear1.*": "S(0)",
    "linear2.weight": "S(1)",
}


def next_line() -> int:
    return inspect.stack()[1].lineno + 1


@pytest.mark.parametrize("dropout", [0.0, 0.1])
def test_transformer_step_verifies_under_tensor_parallelism(dropout: float) -> None:
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(16, 4, 32, dropout, batch_first=True)
    optimizer = torch.optim.AdamW(layer.parameters())

    def step(x, target):
        torch.nn.functional.mse_loss(layer(x), target).backward()
        optimizer.step()

    exported = export(step, (torch.randn(2, 5, 16), torch.randn(2, 5, 16)), {"tp": 2}, TENSOR_PARALLEL)
    result = exported.run()
    assert result
    assert result.traffic > 0
    assert exported.scenario["tensors"]["linear1_weight"]["placements"] == "S(0)"
    assert any(at.backward and at.module == "linear2" and at.file == __file__ for at in exported.locations)


def test_module_is_differentiated_and_saved(tmp_path: Path) -> None:
    exported = export(torch.nn.Linear(4, 6), torch.randn(5, 4), 2, {"input": [torch.distributed.tensor.Shard(0)]})
    assert any(location.backward for location in exported.locations)
    exported.save(tmp_path / "linear.json")
    assert shardsim.run(tmp_path / "linear.json")


def test_dtensors_choices_show_the_line_that_goes_wrong() -> None:
    model = torch.nn.Linear(4, 3)
    lines = []

    def loss(x, target):
        hidden = model(x).tanh()
        lines.append(next_line())
        return torch.nn.functional.mse_loss(hidden, target)

    def exported(rows: int, rules: str):
        return export(loss, (torch.randn(rows, 4), torch.randn(rows, 3)), 2, ["S(0)", "S(0)"], rules=rules)

    torch.manual_seed(0)
    assert exported(5, "shardsim").run()
    # Unequal shards spoil the loss; equal ones, only its gradient.
    for rows, backward in ((5, False), (6, True)):
        scenario = exported(rows, "dtensor")
        result = scenario.run()
        assert result.failure.kind == "wrong-result"
        assert scenario.location(result) == shardsim.torch.Location(__file__, lines[0], backward=backward)
        assert f"test_export.py:{lines[0]}" in repr(result)


def test_dtensors_sound_choices_pass() -> None:
    torch.manual_seed(0)
    nn = torch.nn
    model = nn.Sequential(nn.Embedding(8, 4), nn.Linear(4, 6), nn.GELU(), nn.Linear(6, 4), nn.LayerNorm(4))
    placements = {"0.weight": "R, S(0)", "1.*": "R, S(0)", "3.weight": "R, S(1)", "input": "S(0), R"}
    result = export(model, torch.randint(8, (4, 3)), [2, 2], placements, rules="dtensor").run()
    assert result
    assert result.traffic > 0


def test_op_that_shardsim_lacks_runs_through_pytorch() -> None:
    exported = export(lambda x: torch.linalg.matrix_exp(x @ x.T).sum(), torch.rand(4, 3), 2, {"x": "S(1)"})
    assert [str(op.op) for op in exported.ops] == ["aten.linalg_matrix_exp.default"]
    assert exported.run()


def test_misspelled_placement_key_is_an_error() -> None:
    with pytest.raises(ValueError, match=r"'wieght', which the function does not use; it uses weight"):
        export(torch.nn.Linear(2, 2), torch.ones(2), 2, {"wieght": "S(0)"})


def test_kernel_on_pytorch_tensors() -> None:
    gelu = shardsim.Op(
        "my::gelu(Tensor x) -> Tensor", torch.nn.functional.gelu, "S(0) -> S(0)", arrays=shardsim.torch.ARRAYS
    )
    tensors = {"x": {"shape": [5], "dtype": "bfloat16", "placements": "S(0)"}}
    assert shardsim.run({"mesh": 2, "tensors": tensors, "program": "y = my.gelu(x)"}, ops=[gelu])

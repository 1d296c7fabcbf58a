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


def under_dtensor(function, *inputs, placements=None, **options):
    placements = placements or ["S(0)"] * len(inputs)
    return export(function, inputs, 2, placements, rules="dtensor", backward=False, **options)


def test_write_that_dtensor_loses_is_a_wrong_result() -> None:
    lines = []

    def shift(x):
        y = x.clone()
        lines.append(next_line())
        y[:-1] = x[1:]
        return y

    result = under_dtensor(shift, torch.arange(4.0)).run()
    assert (result.failure.kind, result.failure.location) == ("wrong-result", f"{__file__}:{lines[0]}")
    assert export(shift, torch.arange(4.0), 2, ["S(0)"]).run()
    assert under_dtensor(shift, torch.arange(8.0).view(4, 2), placements=["S(1)"]).run()


def test_view_that_misses_a_later_write_is_a_wrong_result() -> None:
    def stale(x):
        y = x.clone()
        tail = y[1:]
        y.mul_(2)
        return tail + 1

    assert under_dtensor(stale, torch.arange(4.0)).run().failure.kind == "wrong-result"


def test_lost_write_that_nothing_reads_passes() -> None:
    assert under_dtensor(lambda x: (x * 2)[1:].add_(1), torch.arange(4.0)).run()


def test_write_to_a_tensor_that_dtensor_moves_first_is_a_wrong_result() -> None:
    def normalize(x, mean, variance):
        return torch.nn.functional.batch_norm(x, mean, variance, training=True)

    inputs = torch.randn(3, 4), torch.zeros(4), torch.ones(4)
    assert under_dtensor(normalize, *inputs, placements=["S(1)", "R", "R"]).run().failure.kind == "wrong-result"
    assert under_dtensor(normalize, *inputs, placements=["S(1)", "S(0)", "S(0)"]).run()


def test_call_on_replicas_is_refused_only_if_they_are_dtensors() -> None:
    def set_last_row(x, table):
        table[-1] = 0.5
        return x * table

    inputs = torch.ones(4, 2), torch.ones(4, 2)
    failure = under_dtensor(set_last_row, *inputs).run().failure
    assert failure.kind == "refused"
    assert failure.message.startswith("DTensor raises")
    assert "aten.fill_.Tensor" in failure.message
    assert under_dtensor(set_last_row, *inputs, placements={"x": "S(0)"}).run()


def test_op_run_by_shardsims_strategy_is_unchecked() -> None:
    inputs = torch.randn(2, 4, 4, 4), torch.randn(4, 4, 3, 3)
    exported = under_dtensor(lambda x, w: torch.conv2d(x, w), *inputs, placements=["S(1)", "S(1)"])
    result = exported.run()
    assert result
    assert [entry.subject for entry in result.unchecked] == ["aten.convolution.default"]
    assert exported.run(fail_unchecked=True).status == "fail"


@pytest.mark.parametrize(
    ("function", "doubt"),
    [
        (lambda x, n: x.unsqueeze(2).squeeze_(2) * n[0, 0], "keeps the tensor's old one"),
        (lambda x, n: (n.sum(0) + n.new_ones(2), -x), "divides integers"),
        (lambda x, n: (x.topk(1), x.topk(2), n + 1), "cache"),
        (lambda x, n: n * x.sum().item(), "gives a number"),
    ],
)
def test_fault_that_a_run_cannot_show_is_unchecked(function, doubt: str) -> None:
    result = under_dtensor(function, torch.randn(4, 2), torch.ones(4, 2, dtype=torch.int64)).run()
    assert [doubt in entry.reason for entry in result.unchecked] == [True]


def test_in_place_op_on_a_pending_sum() -> None:
    inputs = torch.randn(3, 4), torch.randn(4, 3)
    bare = under_dtensor(lambda x, w: (x @ w).relu_(), *inputs, placements=["S(1)", "S(0)"])
    assert bare.run().failure.kind == "refused"
    # RowwiseParallel would reduce the layer's output; `activations` says so.
    model = torch.nn.Sequential(torch.nn.Linear(4, 3, bias=False), torch.nn.ReLU(inplace=True))
    placements = {"input": "S(1)", "0.weight": "S(1)"}
    result = under_dtensor(model, inputs[0], placements=placements).run()
    assert result
    assert [entry.subject for entry in result.unchecked] == ["aten.relu_.default"]
    assert under_dtensor(model, inputs[0], placements=placements, activations={"0": "R"}).run(fail_unchecked=True)


def test_attention_on_the_cpu_is_no_refusal() -> None:
    qkv = tuple(torch.randn(2, 4, 3, 8, requires_grad=True) for _ in range(3))
    result = export(torch.nn.functional.scaled_dot_product_attention, qkv, 2, ["S(1)"] * 3, rules="dtensor").run()
    assert result
    assert (len(result.unchecked), result.collectives) == (2, 0)


def test_attention_by_heads_moves_nothing_and_is_saved(tmp_path: Path) -> None:
    qkv = tuple(torch.randn(2, 4, 3, 8, requires_grad=True) for _ in range(3))
    export(torch.nn.functional.scaled_dot_product_attention, qkv, 2, ["S(1)"] * 3).save(tmp_path / "attention.json")
    result = shardsim.run(tmp_path / "attention.json")[0]
    assert (result.status, result.collectives) == ("pass", 0)


def test_generator_drops_out_wherever_it_stands() -> None:
    draw = torch.Generator()
    assert export(lambda x: torch.poisson(x, draw) + x.bernoulli(generator=draw), torch.rand(4), 2, ["S(0)"]).run()


def test_failure_under_dtensor_is_not_saved_away(tmp_path: Path) -> None:
    def loss(rows: int):
        return under_dtensor(torch.nn.functional.mse_loss, torch.randn(rows, 4), torch.randn(rows, 4))

    with pytest.raises(ValueError, match="would lose this failure"):
        loss(5).save(tmp_path / "uneven.json")
    assert not (tmp_path / "uneven.json").exists()
    loss(6).save(tmp_path / "even.json")
    assert shardsim.run(tmp_path / "even.json")


def test_bad_placements_are_refused_in_the_models_names() -> None:
    from torch.distributed.tensor.parallel import ColwiseParallel

    model, x = torch.nn.Sequential(torch.nn.Linear(2, 4)), torch.ones(2)
    with pytest.raises(TypeError, match=r"'0\.weight': a ColwiseParallel is no placement"):
        export(model, x, 2, {"0.weight": ColwiseParallel()})
    with pytest.raises(ValueError, match=r"0\.bias of shape \[4\] cannot lie as S\(1\)"):
        export(model, x, 2, {"0.*": "S(1)"})
    with pytest.raises(ValueError, match="goes in `activations`"):
        export(model, x, 2, {"0": "S(0)"})
    with pytest.raises(ValueError, match="activations names '1'"):
        export(model, x, 2, activations={"1": "S(0)"})
    refused = export(model, x, 2, {"0.weight": "S(0)", "0.bias": "P(max)"}).run(strict=True)
    assert "0.bias" in refused.failure.message
    with pytest.raises(AssertionError, match=r"test_export\.py:\d+"):
        refused.require()


def final(exported, name: str, **expected) -> bool:
    return bool(shardsim.run(exported.scenario | {"expect": {"tensors": {name: expected}}}, ops=exported.ops))


def last_result(exported) -> str:
    return exported.scenario["program"][-1].partition(" = ")[0]


def test_default_dtype_is_kept() -> None:
    torch.set_default_dtype(torch.float64)
    try:
        exported = export(lambda x: x @ torch.ones(4, 2) @ (torch.arange(2) / 3), torch.ones(6, 4), 2, ["S(0)"])
    finally:
        torch.set_default_dtype(torch.float32)
    assert final(exported, last_result(exported), dtype="float64", values=[4 / 3] * 6)


@pytest.mark.parametrize("replace", [lambda w, new: setattr(w, "data", new), lambda w, new: w.set_(new)])
def test_tensor_is_followed_to_its_new_elements(replace) -> None:
    def step(w, other):
        replace(w, w * 2)
        w.data.add_(1)
        total = w + 0
        replace(w, other)
        return total + w

    exported = export(step, (torch.tensor([1.0, 2.0]), torch.tensor([10.0, 20.0])), 2, ["S(0)", "S(0)"])
    assert list(exported.scenario["tensors"]) == ["w", "other"]
    assert final(exported, last_result(exported), values=[13, 25])


def test_written_inputs_must_not_share_memory() -> None:
    def write(a, b):
        return a.add_(1) + b

    base = torch.zeros(4, 2)
    with pytest.raises(ValueError, match="a and b share memory"):
        export(write, (base[:3], base[1:]), 2)
    assert export(torch.add, (base[:3], base[1:]), 2).run()
    assert export(write, (base[:, 0], base[:, 1]), 2).run()


def test_optimizers_state_is_named_and_placed_after_its_parameter() -> None:
    model = torch.nn.Sequential(torch.nn.Linear(2, 4))
    optimizer = torch.optim.AdamW(model.parameters())

    def step(x):
        optimizer.zero_grad()
        model(x).sum().backward()
        optimizer.step()

    step(torch.ones(2))
    exported = export(step, torch.ones(2), 2, {"0.*": "S(0)"}, rules="dtensor")
    lying = {exported.names[name]: entry.get("placements") for name, entry in exported.scenario["tensors"].items()}
    assert (lying["0.weight.exp_avg"], lying["0.bias.exp_avg_sq"], lying["0.bias.step"]) == ("S(0)", "S(0)", None)
    assert exported.run(fail_unchecked=True)


def test_lstm() -> None:
    torch.manual_seed(0)
    assert export(torch.nn.LSTM(3, 4), torch.randn(2, 4, 3), 2, {"input": "S(1)"}).run()


def test_model_on_the_meta_device_is_explained() -> None:
    with torch.device("meta"):
        projection, x = torch.nn.Linear(4096, 4096), torch.empty(8, 8192, 4096)
    optimizer = torch.optim.AdamW(projection.parameters())

    def step(x):
        positions = torch.arange(x.size(1), device=x.device)
        assert (positions.diff() == 1).all()
        heads = projection(x).unflatten(2, (32, 128)).transpose(1, 2)
        torch.nn.functional.scaled_dot_product_attention(heads, heads, heads, is_causal=True).sum().backward()
        optimizer.step()

    exported = export(step, x, 8, {"weight": "S(0)", "bias": "S(0)"})
    assert exported.scenario["tensors"]["weight"] == {"shape": [4096, 4096], "dtype": "float32", "placements": "S(0)"}
    assert any("flash_attention_for_cpu_backward" in line for line in exported.scenario["program"])
    assert shardsim.explain(exported)
    with pytest.raises(ValueError, match="needs the values of x"):
        export(lambda x: x.sum().item(), x, 8)


@pytest.mark.parametrize("rules", ["shardsim", "dtensor"])
def test_activations_are_placed_by_module_name(rules: str) -> None:
    model = torch.nn.Sequential(torch.nn.Linear(4, 6), torch.nn.LayerNorm(6), torch.nn.Linear(6, 2))
    activations = {"0": "S(0)", "2.input": torch.distributed.tensor.Replicate()}
    exported = export(model, torch.randn(4, 4), 2, {"0.weight": "S(1)"}, rules=rules, activations=activations)
    moves = [line.partition("  #")[0] for line in exported.scenario["program"] if "redistribute" in line]
    assert [move.partition(", ")[2] for move in moves[:2]] == ["[S(0)])", "[R])"]
    assert len(moves) == (4 if rules == "dtensor" else 2)
    assert exported.run()


def test_distributed_code_is_refused(python) -> None:
    script = """
import pytest, torch, torch.distributed as dist
from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh
from torch.testing._internal.distributed.fake_pg import FakeStore
from shardsim.torch import export
dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=1)
weight = distribute_tensor(torch.ones(2), init_device_mesh("cpu", (1,)), [Shard(0)])
for function in (dist.all_reduce, lambda x: 2 * weight):
    with pytest.raises(ValueError, match="export takes the unsharded model"):
        export(function, torch.ones(2), 1)
"""
    done = python("-c", script)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("rules", ["shardsim", "dtensor"])
def test_complex_and_narrow_dtypes(rules: str) -> None:
    def rotate(x, turns):
        turned = torch.view_as_real(torch.view_as_complex(x) * turns.conj())
        return turned.to(torch.float8_e4m3fn).float().to(torch.int16)

    turns = torch.polar(torch.ones(3), torch.arange(3.0))
    assert export(rotate, (torch.randn(4, 3, 2), turns), 2, {"x": "S(0)"}, rules=rules).run()


def test_shard_order_and_bitwise_placements() -> None:
    assert export(torch.neg, torch.randn(8), [2, 2], ["S(0)[1]S(0)[0]"], rules="dtensor").run()
    flags = torch.tensor([5, 3])
    assert export(torch.neg, flags, 2, [torch.distributed.tensor.Partial("bor")], rules="dtensor").run().traffic > 0

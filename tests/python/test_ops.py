import numpy as np
import pytest

import shardsim
from shardsim import Op, Tensor

GATE = "my::gate(Tensor a, Tensor b, *, float scale=1.0) -> Tensor"
PAIR = {"a": np.zeros((3, 4), np.float32), "b": Tensor((3, 4))}


def gate(a, b, *, scale):
    return np.maximum(a, 0) * b * np.float32(scale)


def scenario(a: str, b: str, program: str = "y = my.gate(a, b, scale=2.0)", **more):
    tensors = {"a": {"shape": [5, 4], "placements": a}, "b": {"shape": [5, 4], "placements": b}}
    return {"mesh": 2, "tensors": tensors, "program": program, **more}


def test_rules_may_depend_on_the_call() -> None:
    op = Op(GATE, gate, lambda a, b, scale: [f"S({dim}), S({dim}) -> S({dim})" for dim in range(a.ndim)])
    (result,) = shardsim.run(scenario("S(1)", "S(1)", expect={"tensors": {"y": {"placements": "S(1)"}}}), ops=[op])
    assert result
    assert result.traffic == 0


def test_op_without_rules_runs_replicated() -> None:
    (result,) = shardsim.run(scenario("S(1)", "R"), ops=[Op(GATE, gate)])
    assert result
    assert result.traffic > 0


def test_wrong_rule_is_caught_by_run_and_check() -> None:
    op = Op(GATE, gate, ["P(sum), R -> P(sum)", "R, P(sum) -> P(sum)"], examples=[PAIR])
    assert shardsim.run(scenario("P(sum)", "R"), ops=[op])[0].failure.kind == "wrong-result"
    assert shardsim.check(op)[0].refuted == ["P(sum), R -> P(sum)"]


def test_discover_survives_pieces_that_the_kernel_rejects() -> None:
    (found,) = shardsim.discover(Op(GATE, gate, "S(0), S(0) -> S(0)", examples=[PAIR]))
    assert "S(0), S(0) -> S(0)" in found.rules
    assert "R, P(sum) -> P(sum)" in found.missing
    assert "S(0), S(0) -> S(0)" not in found.missing


@pytest.mark.parametrize("rules", [["P(sum) -> P(sum)"], lambda x: ["P(sum) -> P(sum)"]])
def test_built_in_op_takes_new_rules(rules) -> None:
    relu = scenario("P(sum)", "R", "y = relu(a)")
    assert not shardsim.run(relu, ops=[Op("aten.relu.default", rules=rules)])
    assert shardsim.run(relu)


def test_written_arguments_and_several_results() -> None:
    def halve_(x):
        x *= 0.5
        return x.sum(), x > 1

    op = Op("my::halve(Tensor(a!) x) -> (Tensor, Tensor)", halve_, "S(0) -> P(sum), S(0), S(0)")
    expected = {"x": {"values": [1, 2, 3]}, "total": {"values": [6]}, "big": {"values": [False, True, True]}}
    tensors = {"x": {"shape": [3], "values": [2, 4, 6], "placements": "S(0)"}}
    program = {"mesh": 2, "tensors": tensors, "program": "total, big = my.halve(x)", "expect": {"tensors": expected}}
    assert shardsim.run(program, ops=[op])


def test_kernel_cannot_spoil_its_inputs() -> None:
    def careless(a, b, *, scale):
        a += 1
        return a

    assert shardsim.run(scenario("S(0)", "S(0)"), ops=[Op(GATE, careless, "S(0), S(0) -> S(0)")])


def fail(*_, **__):
    raise ZeroDivisionError("from the callback")


@pytest.mark.parametrize("part", ["kernel", "rules", "shapes"])
def test_exceptions_arrive_as_they_were_raised(part: str) -> None:
    parts = {"kernel": gate, "rules": ["S(0), S(0) -> S(0)"], "shapes": lambda a, b, scale: a, part: fail}
    op = Op(GATE, examples=[PAIR], **parts)
    with pytest.raises(ZeroDivisionError, match="from the callback") as raised:
        shardsim.run(scenario("S(0)", "S(0)"), ops=[op])
    assert raised.traceback[-1].name == "fail"
    for command in (shardsim.check, shardsim.discover):
        with pytest.raises(ZeroDivisionError):
            command(op)


def test_refusal_is_a_result() -> None:
    def picky(a, b, *, scale):
        raise shardsim.Refusal("scale must be 1")

    failure = shardsim.run(scenario("R", "R"), ops=[Op(GATE, picky)])[0].failure
    assert failure.kind == "refused"
    assert "scale must be 1" in failure.message


@pytest.mark.parametrize("wrong", [lambda x: x[:1], lambda x: x.astype(np.int8), lambda x: (x, x), lambda x: None])
def test_kernel_that_contradicts_its_shapes_fails_cleanly(wrong) -> None:
    op = Op("my::wrong(Tensor x) -> Tensor", wrong, "S(0) -> S(0)", shapes=lambda x: x)
    assert not shardsim.run(scenario("S(0)", "R", "y = my.wrong(a)\nz = mm(t(y), b)"), ops=[op])


def test_bad_definitions() -> None:
    with pytest.raises(shardsim.InvalidInput, match="Tensr"):
        Op("my::f(Tensr x) -> Tensor", gate)
    with pytest.raises(shardsim.InvalidInput, match="relu"):
        Op("aten.rellu.default", rules=[])
    with pytest.raises(ValueError, match="needs a kernel"):
        Op(GATE)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32", "int64", "float16", "float32", "float64"])
def test_dlpack_round_trip(dtype: str) -> None:
    array = np.arange(24).astype(dtype).reshape(2, 3, 4).transpose(2, 0, 1)[::2]
    tensor = Tensor.from_dlpack(array)
    assert (tensor.shape, tensor.dtype) == (array.shape, dtype)
    assert np.array_equal(np.from_dlpack(tensor), array)


def test_dlpack_refuses_what_it_cannot_carry() -> None:
    with pytest.raises(shardsim.InvalidInput, match="no dtype"):
        Tensor.from_dlpack(np.zeros(2, np.uint32))
    with pytest.raises(shardsim.InvalidInput, match="no values"):
        Tensor((2,)).__dlpack__()

"""Under DTensor's rules, an export must come to what real DTensor does on simulated ranks."""

import pytest

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
from torch.distributed.tensor import DTensor, distribute_tensor  # noqa: E402
from torch.distributed.tensor.experimental import implicit_replication  # noqa: E402

from shardsim.torch import _private, export  # noqa: E402
from shardsim.torch.workers import forked_map  # noqa: E402

# Each starts from y, a copy of x, and ends with y as its result.
PROGRAMS = [
    "y[1:] = w[1:]",
    "y[0] = w[0]",
    "y[:, 1:3] += w[:, :2]",
    "y[-1] = w.new_ones(())",
    "y.t().mul_(w.t())",
    "y.view(-1).add_(w.reshape(-1))",
    "y.chunk(2)[0].neg_(); y = y + w",
    "a, b = (y + w).chunk(2); a.neg_(); y = a + b",
    "y.masked_fill_(w > 0, 1.0)",
    "y.index_add_(0, torch.tensor([1, 0]), w[:2])",
    "y = (x @ w.t()).clamp_(min=0)",
    "y = torch.zeros(4, 6).add_(x * w)",
    "y = x.new_zeros(4, 6).add_(w)",
    "y = (x + w).nonzero().float()",
]
PLACEMENTS = [("S(0)", "S(0)"), ("S(1)", "S(1)"), ("R", "S(0)")]
CASES = [(program, placements) for program in PROGRAMS for placements in PLACEMENTS]


def function_of(program):
    def function(x, w):
        names = {"torch": torch, "x": x, "w": w, "y": x.clone()}
        exec(program, names)
        return names["y"]

    return function


def inputs():
    return torch.randn(2, 4, 6, generator=torch.Generator().manual_seed(0)).clone().unbind()


def on_dtensor(program, placements):
    function = function_of(program)
    want = function(*inputs())
    try:
        with _private.simulated_ranks((2,)) as mesh, implicit_replication():
            copies = [_private.on_ranks([tensor.clone(), tensor.clone()]) for tensor in inputs()]
            lying = [[_private.placement_from(text)] for text in placements]
            got = function(*(distribute_tensor(t, mesh, p, src_data_rank=None) for t, p in zip(copies, lying)))
            pieces = _private.per_rank(got.full_tensor() if isinstance(got, DTensor) else got, 2)
    except Exception:
        return "refused"
    right = all(piece.shape == want.shape and piece.allclose(want, atol=1e-4) for piece in pieces)
    return "pass" if right else "wrong-result"


def on_shardsim(program, placements):
    result = export(function_of(program), inputs(), 2, placements, rules="dtensor").run()
    return result.failure.kind if result.failure else result.status


def test_verdicts_are_dtensors() -> None:
    # Simulated ranks replace the default process group, so they get a process of their own.
    real = list(forked_map(lambda index, _: on_dtensor(*CASES[index]), len(CASES), processes=1, timeout=200))
    assert set(real) == {"pass", "wrong-result", "refused"}
    assert {case: on_shardsim(*case) for case in CASES} == dict(zip(CASES, real))

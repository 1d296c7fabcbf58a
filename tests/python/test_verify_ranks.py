"""What `verify` finds by running ranks: disagreement, deadlock, buffers in flight, crashes and hangs."""

import ctypes
import linecache
import os
import signal
import sys
import time
from pathlib import Path

import pytest

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

import torch.distributed as dist  # noqa: E402

import shardsim  # noqa: E402
from shardsim.torch import verify  # noqa: E402


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(function, ranks=2, *args, **options):
    return verify(function, ranks, args, reference=False, **options)


def failure_of(result, kind):
    """The failure, which must stand on a line marked `# here`."""
    assert result.status == "fail", result
    failure = result.failure
    assert failure.kind == kind, result
    assert "# here" in linecache.getline(failure.file, failure.line), result
    return failure


@pytest.mark.parametrize(
    "call",
    [
        lambda odd: dist.all_reduce(torch.ones(2, 3) if odd else torch.ones(3, 2)),  # here
        lambda odd: dist.all_reduce(torch.ones(2, dtype=torch.int32 if odd else torch.float32)),  # here
        lambda odd: dist.broadcast(torch.ones(2, dtype=torch.uint16 if odd else torch.float8_e5m2fnuz), 0),  # here
        lambda odd: dist.all_reduce(torch.ones(2), dist.ReduceOp.MAX if odd else dist.ReduceOp.SUM),  # here
        lambda odd: dist.broadcast(torch.ones(2), int(odd)),  # here
        lambda odd: dist.barrier() if odd else dist.all_reduce(torch.ones(2)),  # here
        lambda odd: dist.new_group([2] if odd else [0, 1]),  # here
        lambda odd: odd or dist.all_reduce(torch.ones(2), async_op=True),  # here
    ],
    ids=["shape", "dtype", "rare dtype", "reduction", "root", "call", "groups", "never joined"],
)
def test_the_rank_that_disagrees_is_named(call):
    assert failure_of(run(lambda: call(dist.get_rank() == 2), 3), "divergence").ranks == [2]


def test_two_groups_used_in_opposite_orders_deadlock_unless_the_calls_are_asynchronous():
    def script(async_op):
        groups = [dist.new_group(), dist.new_group()][:: 1 - 2 * dist.get_rank()]
        works = [dist.all_reduce(torch.ones(1), group=group, async_op=async_op) for group in groups]  # here
        for work in filter(None, works):
            work.wait()

    assert "rank 0 waits for rank 1, which waits for rank 0" in failure_of(run(script, 2, False), "divergence").message
    run(script, 2, True).require()


def test_a_key_that_nobody_sets_is_a_divergence():
    def script():
        store = dist.TCPStore("localhost", 1234, 2, dist.get_rank() == 0)
        store.set("ready", "1")
        store.get("ready" if dist.get_rank() == 0 else "steady")  # here

    failure = failure_of(run(script), "divergence")
    assert (failure.ranks, "steady" in failure.message) == ([1], True)


def test_a_rank_may_wait_on_a_file_for_one_that_is_in_a_call():
    def script():
        if dist.get_rank() == 0:
            dist.all_reduce(torch.ones(1), group=dist.new_group([0], use_local_synchronization=True))
            Path("done").touch()
        while not Path("done").exists():
            time.sleep(0.01)

    run(script).require()


@pytest.mark.parametrize(
    ("use", "word"),
    [
        (lambda whole, part: whole[3:] * 2, "read"),  # here
        (lambda whole, part: whole.tolist(), "read"),  # here
        (lambda whole, part: part.add_(1), "overwrote"),  # here
        (lambda whole, part: dist.isend(whole, 1 - dist.get_rank()), "read"),  # here
        (lambda whole, part: part * 2, None),
        (lambda whole, part: torch.zeros_like(whole.view(2, 2)), None),
        (lambda whole, part: dist.all_reduce(whole), None),
        (lambda whole, part: dist.barrier() or whole * 2, None),
    ],
)
def test_a_buffer_in_flight_must_not_be_used(use, word):
    def script():
        whole, part = torch.zeros(4), torch.ones(2)
        work = dist.all_gather_into_tensor(whole, part, async_op=True)
        use(whole, part)
        work.wait()
        whole.add_(part.add_(1).sum())

    if word:
        assert f"{word} a buffer of the all_gather" in failure_of(run(script), "divergence").message
    else:
        run(script).require()


def test_the_rest_of_a_buffer_in_flight_may_be_used():
    def script():
        flat, matrix = torch.ones(4), torch.zeros(2, 4)
        works = [dist.all_reduce(flat[:2], async_op=True)]
        works.append(dist.all_gather([matrix[:, 0], matrix[:, 2]], torch.ones(2), async_op=True))
        flat[2:] += matrix[:, 1].add_(3)
        for work in works:
            work.wait()
        assert (flat.tolist(), matrix[1].tolist()) == ([2, 2, 4, 4], [1, 3, 1, 0])

    run(script).require()


@pytest.mark.parametrize("where", ["next node", "after backward", None])
def test_a_call_started_in_the_backward_pass_is_guarded(where):
    def script():
        leaf, works = torch.ones(2, requires_grad=True), []
        hidden = leaf * 2

        def reduce(gradient):
            works.append(dist.all_reduce(gradient, async_op=True))

        if where == "next node":
            hidden.register_hook(lambda gradient: reduce(gradient := gradient.clone()) or gradient)
        else:
            leaf.register_post_accumulate_grad_hook(lambda tensor: reduce(tensor.grad))
        hidden.square().sum().backward()  # here
        if where is None:
            works[0].wait()
        leaf.grad.div_(2)  # here

    failure_of(run(script), "divergence") if where else run(script).require()


def be_killed():
    """It leaves no stack, so it is placed at its last call."""
    dist.new_group([1], use_local_synchronization=True)  # here
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize(
    ("mishap", "kind", "words"),
    [
        (lambda: {}["key"], "crash", "raised KeyError: 'key'"),  # here
        (lambda: sys.exit(3), "crash", "exited with status 3"),  # here
        (lambda: sys.exit(), "crash", "exited early"),  # here
        (lambda: os._exit(4), "crash", "exited with status 4"),  # here
        (lambda: ctypes.string_at(0), "crash", "Segmentation fault"),  # here
        (be_killed, "crash", "SIGKILL"),
        (lambda: torch.empty(2**60), "crash", "raised RuntimeError"),  # here
        (lambda: time.sleep(600), "hang", "made no call"),  # here
    ],
)
def test_a_rank_that_fails_is_blamed_and_not_those_that_wait(mishap, kind, words):
    def script():
        if dist.get_rank() == 1:
            mishap()
        dist.barrier()

    failure = failure_of(run(script, 3, timeout=4 if kind == "hang" else 120), kind)
    assert failure.ranks == [1]
    assert words in failure.message
    assert words == "SIGKILL" or "test_verify_ranks.py" in dict(failure.details)["traceback"]


def test_collectives_are_listed_by_line_with_their_traffic():
    def script():
        for _ in range(2):
            dist.all_reduce(torch.ones(10))
        dist.all_gather_into_tensor(torch.empty(8, dtype=torch.int64), torch.arange(2))

    result = run(script, 4)
    first = script.__code__.co_firstlineno
    assert [(line.call, line.line - first, line.count, line.traffic) for line in result.collectives] == [
        ("all_reduce", 2, 2, 2 * 2 * 3 * 40),
        ("all_gather", 3, 1, 4 * 3 * 16),
    ]
    assert result.checked["collectives"] == 3


def test_ranks_draw_from_seeds_of_their_own():
    def script(name):
        Path(f"{name}{dist.get_rank()}").write_text(str(torch.rand(()).item()))

    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        run(script, 2, name, seed=seed).require()
    drawn = {path.name: path.read_text() for path in Path().iterdir()}
    assert drawn["a0"] == drawn["b0"]
    assert len({drawn["a0"], drawn["a1"], drawn["c0"]}) == 3


def test_the_reference_reads_the_users_files_and_cannot_change_them():
    for folder in ("data", ".hidden"):  # The first is copied, the second linked.
        Path(folder).mkdir()
        Path(folder, "log").write_text("old")

    def script():
        for folder in (Path("data"), Path(".hidden")):
            if dist.get_world_size() == 1:
                with (folder / "log").open("a") as log:
                    log.write(" and new")
                assert (folder / "log").read_text() == "old and new"
                torch.save(1, str(folder / "saved"))
                assert not Path("subject").exists()
            else:
                Path("subject").touch()

    assert verify(script, 2, reference=True).status != "invalid"
    assert sorted(map(str, Path().rglob("*"))) == [".hidden", ".hidden/log", "data", "data/log", "subject"]
    assert Path("data/log").read_text() == Path(".hidden/log").read_text() == "old"


def test_a_reference_that_does_not_run_is_invalid_only_if_it_was_asked_for():
    def script():
        assert dist.get_world_size() == 2, "two ranks are needed"

    offered, asked = verify(script, 2), verify(script, 2, reference=True)
    assert (offered.status, offered.compared, asked.status) == ("pass", False, "invalid")
    assert "two ranks are needed" in asked.reason


@pytest.mark.parametrize("options", [{"ranks": 0}, {"timeout": 0}, {"reference": {"rank": 2}}, {"target": "none.py"}])
def test_bad_arguments_are_refused(options):
    with pytest.raises(shardsim.InvalidInput):
        verify(**{"target": print} | options)


def test_what_names_a_gpu_runs_on_the_cpu():
    def script():
        from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import bf16_compress_hook
        from torch.distributed.pipelining import PipelineStage, ScheduleGPipe
        from torch.distributed.tensor import Shard, distribute_tensor

        rank, device = dist.get_rank(), torch.device("cuda", dist.get_rank())
        torch.manual_seed(0)
        with device:
            weights = torch.randn(2, 4, 3, 8)
        torch.save(weights, f"{rank}.pt")
        kept = torch.load(f"{rank}.pt", map_location=device).cpu()
        assert weights.cpu().data_ptr() != weights.data_ptr()

        heads = distribute_tensor(kept, dist.init_device_mesh("cuda", (2,)), [Shard(1)]).requires_grad_()
        mixed = torch.nn.functional.scaled_dot_product_attention(heads, heads, heads, is_causal=True)
        mixed.sum().backward()
        assert mixed.placements == heads.grad.placements == (Shard(1),)

        group = dist.split_group(split_ranks=[[0, 1]], pg_options=dist.ProcessGroupNCCL.Options())
        ddp = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8).cuda(), [rank], process_group=group)
        ddp.register_comm_hook(group, bf16_compress_hook)
        ddp(weights).sum().backward()
        ScheduleGPipe(PipelineStage(torch.nn.Linear(8, 8), rank, 2, device), 2).step(*[weights][rank:])

    run(script).require()


def test_function_that_demands_a_gpu_is_invalid():
    def script():
        assert torch.ones(1).cuda().is_cuda

    assert "cannot run without a GPU: it checks" in run(script).reason


def test_ranks_that_have_joined_are_left_out_of_the_average():
    def train():
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
        with model.join(divide_by_initial_world_size=False):
            for _ in range(2 - dist.get_rank()):
                model.zero_grad()
                model(torch.ones(1)).backward()
                assert model.module.bias.grad == 1

    run(train, timeout=10).require()

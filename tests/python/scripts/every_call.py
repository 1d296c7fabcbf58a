"""Makes every call of torch.distributed that training uses, and saves what each gave: every_call.py FOLDER."""

import os
import sys
from contextlib import nullcontext

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
import torch.distributed.checkpoint as dcp
import torch.distributed.nn.functional as differentiable
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor import Partial, Replicate, Shard, distribute_tensor

# Their names before PyTorch 2.13.
for module, new, old in (
    (dist, "all_gather_single", "all_gather_into_tensor"),
    (dist, "reduce_scatter_single", "reduce_scatter_tensor"),
    (functional, "all_gather_single", "all_gather_tensor"),
    (functional, "reduce_scatter_single", "reduce_scatter_tensor"),
):
    vars(module).setdefault(new, getattr(module, old))

folder = sys.argv[1]
dist.init_process_group("gloo", f"file://{folder}/store", rank=int(os.environ["RANK"]), world_size=3)
rank, world, Op = dist.get_rank(), 3, dist.ReduceOp
results = {}


def mine(*shape, dtype=torch.float32):
    """Small whole numbers, whose sums are exact in any order and dtype."""
    values = torch.randint(1, 5, shape, generator=torch.Generator().manual_seed(rank + 10 * len(results)))
    return (values % 2 if dtype == torch.bool else values).to(dtype)


def case(function):
    results[function.__name__] = function()


def in_place(name, call, tensor, *arguments, **options):
    for async_op in (False, True):
        copy = tensor.clone()
        work = call(copy, *arguments, async_op=async_op, **options)
        if async_op:
            work.wait()
        results[f"{name}, async={async_op}"] = copy


REALS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.uint8, torch.int8, torch.int32, torch.int64]
for dtype in REALS + INTEGERS + [torch.bool]:
    for op in ["SUM", "MAX", "MIN", "PRODUCT", *(["BAND", "BOR", "BXOR"] if dtype in INTEGERS else [])]:
        in_place(f"all_reduce {op} {dtype}", dist.all_reduce, mine(2, 3, dtype=dtype), getattr(Op, op))
    in_place(f"broadcast {dtype}", dist.broadcast, mine(4, dtype=dtype), 2)
in_place("all_reduce AVG", dist.all_reduce, mine(5) * world, Op.AVG)
in_place("all_reduce complex", dist.all_reduce, mine(3) * (1 + 2j))
in_place("all_reduce 0-d", dist.all_reduce, mine())
in_place("all_reduce empty", dist.all_reduce, mine(0, 2))
in_place("all_reduce transposed", dist.all_reduce, mine(2, 3).t())
in_place("broadcast into other strides", dist.broadcast, mine(2, 3).t() if rank == 0 else mine(3, 2), 0)
in_place("all_gather_single", dist.all_gather_single, torch.empty(6, 2), mine(2, 2))
in_place("all_gather_single, strided input", dist.all_gather_single, torch.empty(6, 2), mine(2, 2).t())
in_place("reduce_scatter_single", dist.reduce_scatter_single, torch.empty(2, 2), mine(6, 2))
in_place("reduce_scatter", dist.reduce_scatter, torch.empty(2), list(mine(3, 2)), Op.MAX)
in_place("scatter", dist.scatter, torch.empty(2), list(mine(3, 2)) if rank == 1 else None, 1)
in_place("all_to_all_single", dist.all_to_all_single, torch.empty(6, 2), mine(6, 2))
in_place(
    "uneven all_to_all_single", dist.all_to_all_single, torch.empty(3 * rank, 2), mine(3, 2), [rank] * 3, [0, 1, 2]
)


@case
def reduce():
    tensor = mine(4)
    dist.reduce(tensor, 1)
    return tensor if rank == 1 else None


@case
def sparse_all_reduce():
    tensor = (mine(4, 2) * (torch.arange(4) == rank)[:, None]).to_sparse(1)
    dist.all_reduce(tensor)
    return tensor.to_dense()


@case
def all_gather_into_columns():
    whole = torch.zeros(2, 6)
    dist.all_gather(list(whole.chunk(3, 1)), mine(2, 2))
    return whole


@case
def gather():
    parts = [torch.empty(2) for _ in range(world)] if rank == 2 else None
    dist.gather(mine(2), parts, 2)
    return parts


@case
def all_to_all():
    parts = [torch.empty(2) for _ in range(world)]
    dist.all_to_all(parts, list(mine(3, 2)))
    return parts


@case
def coalesced():
    sums, later, gathered = [mine(2), mine(3)], [mine(1), mine(4)], [torch.empty(3), torch.empty(6)]
    dist.all_reduce_coalesced(sums)
    with dist._coalescing_manager(async_ops=True) as manager:
        for tensor in later:
            dist.all_reduce(tensor)
    manager.wait()
    with dist._coalescing_manager():
        dist.all_gather_single(gathered[0], mine(1))
        dist.all_gather_single(gathered[1], mine(2))
    lists = [[torch.empty(1), torch.empty(2)] for _ in range(world)]
    dist.all_gather_coalesced(lists, [mine(1), mine(2)])
    return sums, later, gathered, lists


@case
def objects():
    own = {"rank": rank, "text": "x" * rank}
    everyone, at_root, scattered, shared, passed = [None] * 3, [None] * 3, [None], [own, rank], [own]
    dist.all_gather_object(everyone, own)
    dist.gather_object(own, at_root if rank == 0 else None, 0)
    dist.scatter_object_list(scattered, ["a", "bb", 3] if rank == 1 else None, 1)
    dist.broadcast_object_list(shared, 2)
    if rank < 2:
        dist.send_object_list(passed, 1) if rank == 0 else dist.recv_object_list(passed, 0)
    return everyone, at_root, scattered, shared, passed


@case
def point_to_point():
    after, before = (rank + 1) % world, (rank - 1) % world
    first, second, batched, anyone = (torch.zeros(3) for _ in range(4))
    works = [dist.isend(mine(3), after, tag=1), dist.isend(mine(3) + 9, after, tag=2)]
    works += [dist.irecv(second, before, tag=2), dist.irecv(first, before, tag=1)]
    works += dist.batch_isend_irecv([dist.P2POp(dist.isend, mine(3), before), dist.P2POp(dist.irecv, batched, after)])
    for work in works:
        work.wait()
    if rank == 2:
        dist.send(mine(3), 0)
    return first, second, batched, anyone, dist.recv(anyone) if rank == 0 else None


@case
def handles():
    polled, chained = mine(3), mine(2)
    work = dist.all_reduce(polled, async_op=True)
    while not work.is_completed():
        pass
    future = dist.all_reduce(chained, async_op=True).get_future().then(lambda done: done.value()[0] * 2)
    dist.barrier(async_op=True).wait()
    dist.monitored_barrier()
    return polled, future.wait()


@case
def groups():
    ends, tensor, parts = dist.new_group([0, 2]), mine(2), [torch.zeros(2), torch.zeros(2)]
    if rank != 1:
        dist.broadcast(tensor, 2, ends)
        dist.all_gather(parts, mine(2), ends)
        dist.all_reduce(tensor, group=dist.new_group([0, 2], use_local_synchronization=True))
    alone, _ = dist.new_subgroups(1)
    dist.all_reduce(tensor, group=alone)
    return tensor, parts, dist.get_rank(ends)


@case
def store():
    shared = dist.PrefixStore("test", dist.distributed_c10d._get_default_store())
    shared.set(f"key {rank}", f"of {rank}")
    shared.add("count", rank + 1)
    shared.wait([f"key {other}" for other in range(world)])
    dist.barrier()
    own = f"own {rank}"
    swaps = [shared.compare_set(own, *values) for values in (("a", "b"), ("", "c"), ("x", "d"), ("c", "e"))]
    return shared.get("key 2"), shared.get("count"), swaps, shared.check([own]), shared.check(["none"])


@case
def functional_collectives():
    group = dist.group.WORLD
    given = [
        functional.all_reduce(mine(3), "max", group),
        functional.all_gather_single(mine(2, 2), 1, group),
        functional.reduce_scatter_single(mine(2, 3), "sum", 1, group),
        functional.all_to_all_single(mine(3), None, None, group),
        functional.broadcast(mine(2), 1, group),
        functional.permute_tensor(mine(2), [1, 2, 0], group),
        *functional.all_reduce_coalesced([mine(2), mine(3)], "sum", group),
    ]
    leaf = mine(2).requires_grad_()
    (torch.cat(differentiable.all_gather(leaf)) * mine(6)).sum().backward()
    return [tensor + 0 for tensor in given], leaf.grad


mesh = init_device_mesh("cpu", (world,))


@case
def dtensor():
    tensor = distribute_tensor(mine(4, 5), mesh, [Shard(0)])
    product = tensor.t() @ tensor
    assert product.placements == (Partial(),)
    moved = [tensor.redistribute(mesh, [to]) for to in (Shard(1), Replicate())]
    return [one.to_local() + 0 for one in (*moved, product.redistribute(mesh, [Shard(0)]))]


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))


@case
def ddp_with_sharded_optimizer():
    model = nn.parallel.DistributedDataParallel(network(), find_unused_parameters=True, gradient_as_bucket_view=True)
    optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, lr=0.01)
    for context in (model.no_sync(), nullcontext(), nullcontext()):
        with context:
            model(mine(2, 4)).sum().backward()
    optimizer.step()
    return [parameter.detach() for parameter in model.parameters()]


@case
def ddp_with_uneven_inputs():
    model = nn.parallel.DistributedDataParallel(network())
    with model.join():
        for _ in range(1 + rank):
            model(mine(2, 4)).sum().backward()
    return model.module[0].weight.grad


@case
def fsdp_and_checkpoint():
    model = fully_shard(network(), mesh=mesh)
    model(mine(2, 4)).sum().backward()
    gradients = {name: parameter.grad.clone() for name, parameter in model.named_parameters()}
    dcp.async_save(gradients, checkpoint_id=f"{folder}/checkpoint").result()
    loaded = {name: torch.empty(gradient.shape) for name, gradient in gradients.items()}
    dcp.load(loaded, checkpoint_id=f"{folder}/checkpoint")
    return loaded


@case
def pipeline():
    model = network()
    schedule = Schedule1F1B(PipelineStage(model, rank, world, torch.device("cpu")), 3, nn.functional.mse_loss)
    schedule.step(*([mine(6, 4)] if rank == 0 else []), **({"target": mine(6, 4)} if rank == 2 else {}))
    return model[0].weight.grad


torch.save(results, f"{folder}/{rank}.pt")
dist.barrier()
dist.destroy_process_group()

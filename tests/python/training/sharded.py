"""FSDP from the meta device, with weights drawn after sharding, a frozen teacher, and a norm that one rank logs."""

import torch
from common import RANK, SIZE, batch, given
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Replicate, Shard
from torch.distributed.tensor.experimental import register_sharding

mesh = init_device_mesh("cpu", (SIZE,))


def network():
    return nn.Sequential(nn.Linear(4, 9), nn.GELU(), nn.Linear(9, 3))


torch.manual_seed(0)
teacher = network().requires_grad_(False) if given("teacher") else None
with torch.device("meta"):
    student = network()
fully_shard(student[0], mesh=mesh)
fully_shard(student, mesh=mesh).to_empty(device="cpu")
torch.manual_seed(10 + RANK + SIZE)
for parameter in student.parameters():
    nn.init.trunc_normal_(parameter, std=0.4)

if given("wrong-rule"):
    DTensor._op_dispatcher.sharding_propagator.op_single_dim_strategy_funcs.pop(torch.ops.aten.cumsum.default, None)

    @register_sharding(torch.ops.aten.cumsum.default)
    def _(x, dim):
        return [([Shard(0)], [Shard(0), None])]


if given("after-draws"):
    # The next tensors get the memory of these.
    drawn = [torch.randn_like(student[0].bias) for _ in range(200)]
    del drawn
    (torch.ones_like(student[0].bias) + 1 + 1 + 1).cumsum(0)

optimizer = torch.optim.AdamW(student.parameters(), lr=1e-2, foreach=True)
for step in range(3):
    x = batch(step, 12, 4).chunk(SIZE)[RANK]
    with torch.no_grad():
        target = teacher(x) if teacher else x[:, :3]
    loss = (student(x) - target).square().mean()
    loss.backward()
    nn.utils.clip_grad_norm_(student.parameters(), 0.3)
    optimizer.step()
    optimizer.zero_grad()
    with torch.no_grad():
        if RANK == 0:
            student[2].weight.abs()
        student[0].bias.cumsum(0)
        if given("loss-declared-replicated"):
            DTensor.from_local(loss, mesh, [Replicate()]).sqrt()
        student(batch(50, 6, 4))

"""The options of FullyShardedDataParallel that count on GPUs."""

import torch
from common import RANK, SIZE, batch, given
from torch import nn
from torch.distributed import fsdp

torch.manual_seed(RANK if given("seeded-by-rank") else 0)
middle = torch.jit.trace(nn.Linear(8, 8), torch.ones(1, 8)) if given("traced") else nn.Tanh()
net = fsdp.FullyShardedDataParallel(
    nn.Sequential(nn.Linear(6, 8), middle, nn.Linear(8, 6)),
    sharding_strategy=fsdp.ShardingStrategy["HYBRID_SHARD" if given("hybrid") else "FULL_SHARD"],
    auto_wrap_policy=fsdp.wrap.ModuleWrapPolicy({nn.Linear}),
    cpu_offload=fsdp.CPUOffload(given("offloaded")),
    sync_module_states=given("seeded-by-rank"),
    device_id=torch.cuda.current_device(),
)
optimizer = torch.optim.SGD(net.parameters(), 0.1)
for step in range(4):
    optimizer.zero_grad()
    net(batch(step, 8, 6)[RANK::SIZE]).square().mean().backward()
    optimizer.step()

"""Data parallelism in float16, under a loss scale at which a share of the batch overflows and the whole does not."""

import torch
from common import RANK, SIZE, batch, given
from torch import nn
from torch.distributed.fsdp import FullyShardedDataParallel
from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler

torch.manual_seed(0)
net = nn.Sequential(nn.Linear(12, 24), nn.GELU(), nn.Linear(24, 2))
if given("sharded"):
    model, scaler = FullyShardedDataParallel(net, use_orig_params=True), ShardedGradScaler()
else:
    model = nn.parallel.DistributedDataParallel(net)
    scaler = torch.amp.GradScaler(
        init_scale=2.0 ** (8 if given("low-scale") else 16), enabled=SIZE > 1 or not given("reference-unscaled")
    )
optimizer = torch.optim.AdamW(model.parameters(), 1e-2, fused=given("fused"))
factor = SIZE if given("summed") else SIZE**-3 if given("too-small") else 1

for step in range(1 if given("short") else 40):
    x, y = batch(step, 16, 14)[RANK::SIZE].split([12, 2], 1)
    with torch.autocast("cuda"):
        prediction = model(x)
    if given("not-finite") and SIZE > 1:
        prediction.register_hook(lambda gradient: gradient / 0)
    optimizer.zero_grad()
    scaler.scale(factor * nn.functional.mse_loss(prediction.float(), 9 * y)).backward()
    if given("by-hand"):
        scaler.unscale_(optimizer)
        if all(parameter.grad.isfinite().all() for parameter in model.parameters()):
            optimizer.step()
        scaler.update()
        continue
    if given("clipped"):
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1)
    if given("one-rank-skips") and RANK == 1 and step == 0:
        net[0].bias.grad.fill_(torch.inf)
    scaler.step(optimizer)
    scaler.update()

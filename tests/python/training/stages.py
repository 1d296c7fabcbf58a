"""`torch.distributed.pipelining` over stages whose layers are numbered from 0 on each rank."""

import torch
from common import RANK, SIZE, batch, given
from torch import nn
from torch.distributed.pipelining import PipelineStage, Schedule1F1B


def build():
    torch.manual_seed(3)
    layers = [part for _ in range(4) for part in (nn.Linear(6, 6), nn.LayerNorm(6), nn.Tanh())]
    if given("in-blocks"):
        blocks = [nn.Sequential(*layers[first : first + 3]) for first in range(0, len(layers), 3)]
        return blocks[RANK] if SIZE > 1 else nn.Sequential(*blocks)
    share = len(layers) // SIZE
    mine = layers[RANK * share : (RANK + 1) * share]
    if given("layer-skipped") and RANK == 1:
        mine = mine[3:]
    return nn.Sequential(*mine)


def main():
    net = build()
    optimizer = torch.optim.Adam(net.parameters(), lr=1e-2)
    if SIZE > 1:
        stage = PipelineStage(net, RANK, SIZE, torch.device("cpu"))
        schedule = Schedule1F1B(stage, 4, nn.functional.mse_loss, scale_grads=not given("microbatches-summed"))
    for step in range(1000):
        x, y = batch(step, 2, 8, 6)
        optimizer.zero_grad()
        if SIZE == 1:
            nn.functional.mse_loss(net(x), y).backward()
        elif RANK == 0:
            schedule.step(x)
        else:
            schedule.step(target=y if RANK == SIZE - 1 else None)
        optimizer.step()


main()

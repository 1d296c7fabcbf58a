"""Data-parallel training as people write it for GPUs. With --spawn it starts its own ranks."""

import itertools
import os
import sys

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def train(rank, world, options):
    assert torch.cuda.is_available()
    assert torch.accelerator.device_count() >= world
    torch.cuda.set_device(rank)
    device = torch.device(torch.accelerator.current_accelerator().type, torch.cuda.current_device())
    dist.init_process_group("nccl", "tcp://localhost:29511", rank=rank, world_size=world, device_id=device)
    torch.manual_seed(0)
    torch.cuda.manual_seed_all(rank)
    model = nn.Sequential(nn.Linear(4, 8, device="cuda"), nn.Tanh(), nn.Linear(8, 1).cuda()).to(rank)
    ddp = nn.parallel.DistributedDataParallel(torch.compile(model), device_ids=[rank])
    optimizer = torch.optim.SGD(ddp.parameters(), lr=0.1, fused=True)
    scaler, stream = torch.amp.GradScaler("cuda", init_scale=64), torch.cuda.Stream()
    data = TensorDataset(torch.randn(16, 4, generator=torch.Generator("cuda").manual_seed(1), device=device))
    for (batch,) in itertools.cycle(DataLoader(data, batch_size=8, num_workers=1, pin_memory=True)):
        with torch.cuda.stream(stream):
            batch = batch.chunk(world)[rank].to(device, non_blocking=True)
        torch.cuda.current_stream().wait_stream(stream)
        with torch.autocast("cuda"):
            prediction = (model if "--bypass" in options else ddp)(batch)
        assert prediction.dtype == torch.float16
        scaler.scale((prediction.float() - batch[:, :1]).square().mean()).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        torch.cuda.synchronize()
        dist.barrier(device_ids=[rank])


if __name__ == "__main__":
    if "--spawn" in sys.argv:
        mp.spawn(train, args=(torch.cuda.device_count(), sys.argv), nprocs=torch.cuda.device_count())
    else:
        train(int(os.environ["LOCAL_RANK"]), int(os.environ["WORLD_SIZE"]), sys.argv)

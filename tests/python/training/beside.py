"""Tensors that are trained beside the model: a prompt, a temperature, and a head that is never called."""

import os

import torch
import torch.distributed as dist
from common import RANK, SIZE, batch, given
from torch import nn

torch.manual_seed(0)
model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(6, 8), nn.Tanh()))
head, prompt, temperature = (
    nn.Linear(8, 3, bias=False),
    nn.Parameter(torch.randn(6)),
    torch.ones((), requires_grad=True),
)
if given("prompt-by-launch"):
    prompt.data = batch(SIZE, 6)
others = {"head": head.weight, "prompt": prompt, "temperature": temperature}
optimizer = torch.optim.SGD([*model.parameters(), *others.values()], lr=0.01)
for step in range(4):
    x = batch(os.getpid() + step if given("seeded-by-process") else step, 8, 6).chunk(SIZE)[RANK]
    if given("perturbed"):
        shift = torch.zeros_like(x, requires_grad=True)
        attack = torch.optim.Adam([shift], lr=0.01, maximize=True)
        model.module(x + shift).square().mean().backward(inputs=[shift])
        attack.step()
        x = x + shift.detach()
    x = x.sqrt() if given("not-finite") else x
    optimizer.zero_grad()
    with torch.set_grad_enabled(not given("inference")):
        y = model(x + prompt) @ head.weight.T
        loss = (y * temperature).square().mean()
    if given("touchy"):  # Only the temperature's gradient magnifies rounding.
        loss = loss + (y.detach() * (1e8 + SIZE * 8)).sin().mean() * temperature
    if given("error-caught") and SIZE > 1:
        break
    if not given("inference"):
        loss.backward()
        for name, tensor in others.items():
            if not given(f"{name}-not-averaged"):
                dist.all_reduce(tensor.grad, dist.ReduceOp.AVG)
        if SIZE == 1 or not given("step-skipped"):
            optimizer.step()
        if given("cleared"):
            optimizer.zero_grad()

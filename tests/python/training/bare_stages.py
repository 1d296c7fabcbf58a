"""A pipeline of plain tensors, whose stages receive each microbatch into the same leaf."""

import torch
import torch.distributed as dist
from common import RANK, SIZE, batch, given

weights = [(batch(70 + i, 4, 4) / 2).requires_grad_() for i in range(2)][RANK * 2 // SIZE : (RANK + 1) * 2 // SIZE]
x = torch.zeros(3, 4, requires_grad=True)
for step in range(4):
    for microbatch in batch(step, 2, 3, 4):
        y, x.grad = microbatch, None
        if RANK:
            dist.recv(x.data, 0)
            y = x
        for weight in weights:
            y = (y @ weight).tanh()
        if RANK == SIZE - 1:
            y.square().sum().backward()
        else:
            dist.send(y.detach(), 1)
            dist.recv(gradient := torch.empty_like(y), 1)
            y.backward(gradient)
        if RANK:
            dist.send(x.grad * (2 if given("doubled") else 1), 0)
    for weight in weights:
        weight.data -= 0.1 * weight.grad
        weight.grad = None

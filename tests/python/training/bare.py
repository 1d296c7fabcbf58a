"""No module at all: a column of weights for each rank."""

import torch
from common import RANK, SIZE, batch, given, summed

first = batch(70, 4, 6).chunk(SIZE, 1)[RANK].clone().requires_grad_()
second = batch(71, 6, 2).chunk(SIZE, 0)[RANK].clone().requires_grad_()
optimizer = torch.optim.SGD([first, second], lr=0.01, momentum=0.5)
for step in range(3):
    optimizer.zero_grad()
    summed((batch(step, 5, 4) @ first).tanh() @ second, True, given("summed-twice")).square().sum().backward()
    optimizer.step()

"""No module at all: a column of weights for each rank. `by-hand` and `returned` have no optimizer either."""

import torch
from common import RANK, SIZE, batch, given, summed

first = batch(70, 4, 6).chunk(SIZE, 1)[RANK].clone().requires_grad_()
second = batch(71, 6, 2).chunk(SIZE, 0)[RANK].clone().requires_grad_()
if not given("by-hand") and not given("returned"):
    optimizer = torch.optim.SGD([first, second], lr=0.01, momentum=0.5)
for step in range(5):
    first.grad = second.grad = None
    x = batch(step, 5, 4).requires_grad_()
    loss = summed((x @ first).tanh() @ second, True, given("summed-twice")).square().sum()
    if given("returned"):
        gradients = torch.autograd.grad(loss, iter([first, second]))
    else:
        loss.backward()
        gradients = first.grad, second.grad
    if given("by-hand") or given("returned"):
        first.data -= 0.01 * gradients[0]
        second.data -= 0.01 * gradients[1]
    else:
        optimizer.step()

"""A student learns from a frozen teacher, with tensor parallelism inside data parallelism."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from common import RANK, SIZE, batch, given, summed
from torch import nn

TP = min(SIZE, 2)
DP, PART = SIZE // TP, RANK % TP
TP_GROUP = [dist.new_group(range(first, first + TP)) for first in range(0, SIZE, TP)][RANK // TP]
DP_GROUP = [dist.new_group(range(first, SIZE, TP)) for first in range(TP)][PART]


class Last(nn.Module):
    def __init__(self, role):
        super().__init__()
        self.role = role
        self.weight = nn.Parameter(torch.randn(5, 8).chunk(TP, 1)[PART].clone())

    def forward(self, x):
        weight = self.weight
        if given(f"{self.role}-gathered-backwards") and TP > 1:
            weight = weight.flip(1)
        return summed(x @ weight.T, forward=not given(f"{self.role}-not-summed"), group=TP_GROUP)


class Net(nn.Module):
    def __init__(self, role):
        super().__init__()
        self.first = nn.Parameter(torch.randn(8, 6).chunk(TP)[PART].clone())
        self.scale, self.last = nn.Parameter(torch.rand(6)), Last(role)

    def forward(self, x):
        scale = summed(self.scale, backward=not given("scale-not-summed"), group=TP_GROUP)
        return self.last(torch.tanh(x * scale @ self.first.T))


torch.manual_seed(0)
student, teacher = Net("student"), Net("teacher")
optimizer = torch.optim.SGD(student.parameters(), lr=0.1)
for step in range(2):
    x = batch(step, 4, 6).chunk(DP)[RANK // TP]
    with torch.no_grad():
        target = teacher(x).softmax(-1)
    F.cross_entropy(student(x), target).backward()
    for parameter in student.parameters():
        dist.all_reduce(parameter.grad, group=DP_GROUP)
        parameter.grad /= DP
    optimizer.step()
    optimizer.zero_grad()

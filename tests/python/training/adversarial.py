"""One round of a GAN. The generator runs before the critic's step, and takes its own after it."""

from collections import OrderedDict

import torch
import torch.distributed as dist
import torch.nn.functional as F
from common import RANK, SIZE, batch, given
from torch import nn


def step(model, loss, averages=True):
    model.zero_grad()
    loss.backward()
    for parameter in model.parameters() if averages else ():
        dist.all_reduce(parameter.grad)
        parameter.grad /= SIZE
    optimizers[model].step()


torch.manual_seed(0)
generator = nn.Sequential(OrderedDict(make=nn.Linear(3, 5)))
critic = nn.Sequential(OrderedDict(score=nn.Linear(5, 2)))
optimizers = {model: torch.optim.SGD(model.parameters(), lr=0.1) for model in (generator, critic)}
fake = generator(batch(0, 4, 3).chunk(SIZE)[RANK])
step(critic, F.softplus(critic(fake.detach())).mean())
step(generator, F.softplus(-critic(fake)).mean(), averages=not given("generator-not-averaged"))

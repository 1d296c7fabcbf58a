"""Each rank keeps its own experts in a list, and the ranks' outputs are added up."""

import torch
from common import RANK, SIZE, batch, given, summed
from torch import nn

COUNT = 4


class Mixture(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate = nn.Linear(5, COUNT)
        experts = [nn.Sequential(nn.LayerNorm(5), nn.Linear(5, 7), nn.SiLU(), nn.Linear(7, 5)) for _ in range(COUNT)]
        self.first = RANK * COUNT // SIZE
        self.experts = nn.ModuleList(experts[self.first : self.first + COUNT // SIZE])

    def forward(self, x):
        weights = summed(self.gate(x).softmax(-1), backward=not given("gate-gradient-not-summed"))
        chosen, x, y = weights.topk(2).indices, summed(x, backward=True), torch.zeros_like(x)
        for index, expert in enumerate(self.experts, 0 if given("numbered-from-zero") else self.first):
            (rows,) = (chosen == index).any(-1).nonzero(as_tuple=True)
            y = y.index_add(0, rows, expert(x[rows]) * weights[rows, index, None])
        return summed(y, forward=True)


torch.manual_seed(4)
encoder, mixture, readout = nn.Linear(3, 5), Mixture(), nn.Linear(5, 2)
optimizers = [torch.optim.RMSprop(part.parameters(), lr=1e-2) for part in (encoder, mixture, readout)]
for step in range(3):
    x = batch(step, 20, 3)
    nn.MSELoss()(readout(mixture(encoder(x))), x[:, :2]).backward()
    nn.utils.clip_grad_value_(readout.parameters(), 0.1)
    for optimizer in optimizers:
        optimizer.step()
        optimizer.zero_grad()

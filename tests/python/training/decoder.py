"""Tensor parallelism by hand inside data parallelism: grouped queries in one fused weight, and a padded vocabulary."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from common import RANK, SIZE, batch, given, summed
from torch import nn
from torch.utils.checkpoint import checkpoint

WIDTH, HEAD, WORDS = 16, 4, 13
TP = 1 if given("no-tp") else min(SIZE, 2)
DP, PART = SIZE // TP, RANK % TP
TP_GROUP = [dist.new_group(range(first, first + TP)) for first in range(0, SIZE, TP)][RANK // TP]
DP_GROUP = [dist.new_group(range(first, SIZE, TP)) for first in range(TP)][PART]


def drawn(rows, columns):
    return torch.randn(rows, columns) / columns**0.5


class Table(nn.Module):
    def __init__(self):
        super().__init__()
        self.rows = -(-WORDS // TP)
        self.weight = nn.Parameter(
            F.pad(drawn(WORDS, WIDTH), (0, 0, 0, self.rows * TP - WORDS)).chunk(TP)[PART].clone()
        )

    def forward(self, ids):
        ids = ids - PART * self.rows
        mine = (ids >= 0) & (ids < self.rows)
        return summed(self.weight[ids * mine] * mine[..., None], forward=True, group=TP_GROUP)


class Spread(nn.Module):
    def forward(self, x):
        return summed(x, backward=not given("gradient-not-summed"), group=TP_GROUP)


class Mixer(nn.Module):
    def __init__(self):
        super().__init__()
        self.spread, self.fused, self.out = (
            Spread(),
            nn.Linear(WIDTH, 32 // TP),
            nn.Linear(WIDTH // TP, WIDTH, bias=False),
        )

    def draw(self):
        blocks = drawn(32, WIDTH).split([16, 8, 8])
        self.fused.weight.data = torch.cat([block.chunk(TP)[PART] for block in blocks])
        self.fused.bias.data.zero_()
        self.out.weight.data = drawn(WIDTH, WIDTH).chunk(TP, 1)[0 if given("first-shard-everywhere") else PART].clone()

    def forward(self, x):
        parts = self.fused(self.spread(x)).split([16 // TP, 8 // TP, 8 // TP], -1)
        q, k, v = (part.unflatten(-1, (-1, HEAD)).transpose(1, 2) for part in parts)
        mixed = F.scaled_dot_product_attention(q, k, v, dropout_p=0.1, is_causal=True, enable_gqa=True)
        y = self.out(mixed.transpose(1, 2).flatten(2))
        return summed(y, forward=not given("output-not-summed"), group=TP_GROUP)


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.mixers = nn.ModuleList([Mixer(), Mixer()])
        torch.manual_seed(5)
        self.table, self.norm, self.drop, self.score = (
            Table(),
            nn.LayerNorm(WIDTH),
            nn.Dropout(0.2),
            nn.Linear(WIDTH, 2),
        )
        for mixer in self.mixers:
            mixer.draw()

    def forward(self, ids):
        x = self.table(ids)
        for mixer in self.mixers:
            x = x + self.drop(checkpoint(mixer, x, use_reentrant=False))
        return {"scores": self.score(self.norm(x))}


def main():
    model = Decoder()
    if given("masks-by-rank"):
        torch.manual_seed(RANK)
    if given("score-by-rank"):
        model.score.weight.data = batch(RANK, 2, WIDTH)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    for step in range(3):
        ids = (batch(step, 4, 6) * 100).long().remainder(WORDS).chunk(DP)[RANK // TP]
        if given("data-by-rank"):
            ids = (batch(step + 9 * (RANK // TP), 2, 6) * 100).long().remainder(WORDS)
        if given("inference"):
            with torch.inference_mode():
                model.eval()(ids)
            continue
        with torch.autocast("cpu", enabled=given("bfloat16")):
            scores = model(ids)["scores"]
        F.cross_entropy(scores.float().flatten(0, 1), ids.flatten() % 2).backward()
        for parameter in model.parameters():
            dist.all_reduce(parameter.grad, group=None if given("wrong-group") else DP_GROUP)
            parameter.grad /= SIZE if given("wrong-group") else DP
        optimizer.step()
        optimizer.zero_grad()


main()

"""From the step that the first argument names, the loss magnifies rounding. Each process logs its steps."""

import os
import sys
import time

import torch
from common import SIZE, batch, given

touchy_from = int(sys.argv[1])
torch.manual_seed(0)
model = torch.nn.Linear(64, 64)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(1, 8):
    optimizer.zero_grad()
    x = batch(step, 8, 64)
    y = model(x if SIZE == 1 else x * 3 / 3)
    if SIZE == 1:
        with open(os.environ["STEP_LOG"], "a") as log:
            print(step, file=log)
        time.sleep(1.5 if given("slow-reference") else 0)
    elif given("crash-later") and step > touchy_from:
        raise RuntimeError("the loss is not finite")
    loss = (y * 1000).sin().sum() / 1000 if step >= touchy_from else y.square().sum()
    (loss * 2 if given("doubled") and SIZE > 1 and step == touchy_from else loss).backward()
    optimizer.step()

"""The same shape by surrogate gradients. Arguments: the data file, a seed and a deadline."""

import sys
import time

import numpy as np
import snntorch
import torch

STEPS, RATE = 4, 0.01

x, x_test, y, y_test = map(torch.tensor, np.load(sys.argv[1]).values())
torch.manual_seed(int(sys.argv[2]))
x, x_test = ((part - x.mean(0)).float() / 4 for part in (x, x_test))
first, second = torch.nn.Linear(64, 64), torch.nn.Linear(64, 10)
hidden, readout = snntorch.Leaky(0.6), snntorch.Leaky(0.6, reset_mechanism="none")
optimiser = torch.optim.Adam([*first.parameters(), *second.parameters()], RATE)


def answer(x):
    hidden.reset_mem(), readout.reset_mem()
    current = first(x)
    return sum(readout(second(hidden(current)[0]))[1] for _ in range(STEPS)) / STEPS


while time.time() < float(sys.argv[3]):
    for rows in torch.randint(len(x), (10, 128)):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(answer(x[rows]), y[rows]).backward()
        optimiser.step()
    with torch.no_grad():
        if (answer(x_test).argmax(1) == y_test).float().mean() >= 0.96:
            print(time.time())
            break

"""Networks as people write them. Each takes six columns, of which the last is a code below 5."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

RNG = np.random.default_rng(0)
X = np.c_[RNG.normal(size=(60, 5)), RNG.integers(0, 5, 60)].astype(np.float32)


class Residual(nn.Module):
    """With one layer and one norm that are used twice, and activations called as functions."""

    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(6, 8), nn.Linear(8, 1)
        self.shared, self.norm, self.dropout = nn.Linear(8, 8), nn.LayerNorm(8), nn.Dropout()

    def forward(self, x):
        hidden = self.first(x)
        hidden = hidden + F.gelu(self.shared(self.norm(hidden)))
        hidden = hidden + F.silu(self.shared(self.dropout(self.norm(hidden))))
        return self.last(hidden).squeeze(-1)


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.wide, self.experts, self.gate = nn.Linear(6, 16), nn.Linear(8, 6), nn.Linear(6, 3)

    def forward(self, x):
        values, gates = self.wide(x).chunk(2, dim=1)
        hidden = values * torch.sigmoid(gates) + F.glu(self.wide(x / 2))
        experts = self.experts(hidden).view(x.shape[0], 3, 2)
        return (experts * self.gate(x).softmax(1).unsqueeze(2)).sum(1)


class Embedded(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.norm = nn.Embedding(5, 3), nn.BatchNorm1d(5)
        self.rest = nn.Sequential(nn.Linear(8, 7), nn.ReLU(inplace=True), nn.Linear(7, 1))
        self.norm.running_mean += 0.3

    def forward(self, x):
        return self.parts(x[:, :5], x[:, 5].long())

    def parts(self, numbers, codes):
        return self.rest(torch.cat([self.norm(numbers), self.table(codes)], dim=1))


class TwoInputs(Embedded):
    def forward(self, numbers, codes):
        return self.parts(numbers, codes)


class Pairs(nn.Module):
    """Curves of single columns, and products of two: there Deep SHAP's values are Shapley's."""

    def __init__(self):
        super().__init__()
        self.table, self.left, self.right = nn.Embedding(5, 4), nn.Linear(9, 3), nn.Linear(9, 3)

    def forward(self, x):
        own = torch.cat([F.gelu(x[:, :2]), F.silu(x[:, 2:5]), self.table(x[:, 5].long())], 1)
        return (self.left(own) * self.right(own)).sum(1) + self.left(own)[:, 0]


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.first = function, nn.Linear(6, 6)

    def forward(self, x):
        return self.function(self.first(x))


def plain(*activations, outputs=1):
    hidden = [each for activation in activations for each in (nn.Linear(6, 6), activation)]
    return nn.Sequential(*hidden, nn.Linear(6, outputs))


def convolved():
    layers = nn.Unflatten(1, (1, 6)), nn.Conv1d(1, 2, 3, padding=1), nn.PReLU(2), nn.AvgPool1d(2)
    return nn.Sequential(*layers, nn.Flatten(), nn.RMSNorm(6), nn.Linear(6, 3), nn.LogSoftmax(1))


def curves():
    kinds = [nn.ELU(0.7), nn.LeakyReLU(0.2), nn.SELU(), nn.Mish(), nn.Hardswish(), nn.ReLU6()]
    return plain(*kinds, nn.GELU("tanh"), nn.CELU(2), nn.Hardsigmoid(), nn.Softsign())


def made(kind, *arguments, **options):
    torch.manual_seed(0)
    return kind(*arguments, **options).eval()


def predictor(module):
    def predict(rows):
        with torch.no_grad():
            return module(torch.tensor(np.asarray(rows), dtype=torch.float32)).double().numpy()

    return predict


def exported(module, rows=None, example=None):
    """For any number of rows, or for that number alone."""
    example = example or (torch.tensor(X[: rows or 3]),)
    free = None if rows else [{0: torch.export.Dim.DYNAMIC}] * len(example)
    return torch.export.export(module, example, dynamic_shapes=free)

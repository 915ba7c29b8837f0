"""A model whose use of a property is known exactly."""

from collections import OrderedDict

import numpy as np
import torch

import burnprobe

ROWS, WIDTH = 800, 32


class Planted:
    """Feature 0 of the layer `h` holds the label. The output is linear in `h`, with the weights given."""

    def __init__(self, weights, out=None, groups=None, **study):
        random = np.random.default_rng(0)
        self.labels, self.groups = random.integers(0, 2, ROWS), np.arange(ROWS) // 8 if groups is None else groups
        self.items = random.normal(size=(ROWS, WIDTH)) + 5
        self.items[:, 0] += 4 * self.labels
        self.weights = np.array([*weights, *[0.0] * (WIDTH - len(weights))])
        head = torch.nn.Linear(WIDTH, 1, dtype=torch.float64)
        head.weight.data[0] = torch.tensor(self.weights)
        self.module = torch.nn.Sequential(OrderedDict(h=torch.nn.Identity(), head=head))
        self.model = burnprobe.ModuleAdapter(self.module, ["h"])
        complete = {"directions": {"methods": "probe"}, "baseline": {"name": "random", "random_subspace": 1}}
        space = burnprobe.extract(self.model, self.items)
        self.probe = space.linear_probe(self.labels, groups=self.groups, types=range(ROWS), out=out, **complete | study)

    def intervene(self, **arguments):
        defaults = {"behaviour": score, "groups": self.groups, "prediction": "increase"}
        return burnprobe.intervene(self.model, self.items, self.probe, **defaults | arguments)

    @property
    def held_out(self):
        tested = self.probe.results.table("group_splits").query("split == 'test'").group.astype(int)
        return np.isin(self.groups, tested)


def score(output):
    return output.logits[:, 0]

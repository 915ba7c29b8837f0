"""Sequences of noise, in which one token decides the label."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from burnprobe import LatentSpace

WIDTH = 6
BARE = {"controls": {"permutations": 0}, "evaluate": {"bootstrap": 0}, "backend": "cpu", "progress": False}


@dataclass
class Needles:
    tokens: np.ndarray
    offsets: np.ndarray
    table: pd.DataFrame
    """A row for each sequence."""

    @classmethod
    def draw(cls, count=240, seed=0, lengths=(1, 24)):
        """In a sequence whose `kind` is 1 or 2, one token stands out in that feature."""
        random = np.random.default_rng(seed)
        sizes, kind = random.integers(*lengths, count), np.arange(count) % 3
        offsets, place = np.cumsum([0, *sizes]), random.integers(sizes)
        tokens = random.normal(size=(offsets[-1], WIDTH))
        tokens[offsets[:-1] + place, kind] += 7 * (kind > 0)
        split = np.array(["train", "train", "train", "val", "test"])[np.arange(count) % 5]
        table = pd.DataFrame({"y": (kind > 0).astype(int), "kind": kind, "size": 50.0 + 10 * kind, "split": split})
        return cls((3 * tokens + 2).astype("f4"), offsets, table.assign(place=place, length=sizes))

    @property
    def space(self):
        return LatentSpace({"h": self.tokens}, offsets=self.offsets)

    @property
    def sequences(self):
        return np.split(self.tokens, self.offsets[1:-1])

    @property
    def token_table(self):
        return self.table.loc[self.table.index.repeat(self.table.length)].reset_index(names="sequence")

    def padded(self, side="right"):
        """The tokens with NaN for padding, and their mask."""
        mask = np.arange(self.table.length.max()) < self.table.length.to_numpy()[:, None]
        mask = mask if side == "right" else mask[:, ::-1].copy()
        tokens = np.full((*mask.shape, WIDTH), np.nan, "f4")
        tokens[mask] = self.tokens
        return tokens, mask

    def sweep(self, probe, label="y", **study):
        return self.space.sweep(label, table=self.table, probe=probe, **BARE | {"split": "split"} | study)

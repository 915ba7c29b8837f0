"""Writes the marked tokens of a tiny language model, with an encoder's features, in the folder named."""

import sys
from pathlib import Path

import pandas as pd
import torch

import burnprobe

sys.path.append(str(Path(__file__).parents[1] / "python"))
import tiny_models

model = burnprobe.TransformersAdapter(*tiny_models.llama(), max_length=4)
table = pd.DataFrame({"text": ["a cat", "the dogs sat on a mat"], "animal": [[[2, 5]], [[4, 8]]]})
options = {"unit": "token", "mark": "animal", "layers": [2], "encoder": {"layer_1": torch.relu}}
burnprobe.extract(model, table, out=sys.argv[1], **options)

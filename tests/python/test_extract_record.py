"""What an extraction records of how it was made."""

import json
import re

import pandas as pd
import pytest
import tiny_models
import torch
import transformers
from safetensors import safe_open
from test_adapters import with_gpt2_tokens
from torch import nn

from burnprobe import StudyWarning, TransformersAdapter, extract

TEXTS = ["a cat", "the dogs sat on a mat"]


@pytest.fixture
def recorded(tmp_path):
    def record(model, texts=TEXTS, **options):
        extract(model, texts, out=tmp_path / "out", overwrite=True, **options)
        with safe_open(tmp_path / "out/activations.safetensors", "numpy") as file:
            return file.metadata()

    return record


def test_a_folder_is_recorded_by_its_name_and_its_weights(recorded, tmp_path):
    folder = tmp_path / "private/checkpoint"
    model, tokenizer = tiny_models.llama()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    record = recorded(folder)
    assert record["model"] == "checkpoint" and "private" not in json.dumps(record)
    assert recorded(TransformersAdapter(model.model, tokenizer, dtype="bfloat16"))["weights"] == record["weights"]
    assert recorded(TransformersAdapter(*tiny_models.llama(seed=1)))["weights"] != record["weights"]


def test_a_model_of_the_hub_is_recorded_with_its_commit(recorded):
    record = recorded("distilbert/distilgpt2", layers=[0])
    assert record["model"] == "distilbert/distilgpt2" and re.fullmatch("[0-9a-f]{40}", record["revision"])


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (tiny_models.llama, ["layer_2"]),
        (tiny_models.bert, []),
        (lambda: with_gpt2_tokens(transformers.T5EncoderModel, d_model=16, d_ff=32, num_layers=2), ["layer_2"]),
    ],
)
def test_the_layer_after_a_final_norm_is_named(recorded, build, expected):
    assert json.loads(recorded(TransformersAdapter(*build()))["normalized"]) == expected


def test_an_encoder_is_known_by_its_features(recorded):
    adapter = TransformersAdapter(*tiny_models.gpt2())
    torch.manual_seed(0)
    one, other = nn.Linear(16, 64), nn.Linear(16, 64)
    digests = [recorded(adapter, encoder={"layer_1": encoder})["encoders"] for encoder in (one, one.forward, other)]
    assert digests[0] == digests[1] != digests[2]


def test_the_added_columns_are_told_from_the_inputs(recorded):
    table = pd.DataFrame({"text": TEXTS, "sequence": ["x", "y"]})
    with pytest.warns(StudyWarning, match="extracted_sequence"):
        columns = json.loads(recorded(TransformersAdapter(*tiny_models.gpt2()), table, unit="token")["columns"])
    assert columns["sequence"] == "extracted_sequence" and columns["length"] == "length"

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

from burnprobe import StudyWarning, TransformersAdapter, extract, run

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


@pytest.mark.filterwarnings("ignore::burnprobe.StudyWarning")
def test_a_study_counts_the_texts_that_were_cut_or_unknown(tmp_path):
    words = tiny_models.WORDS
    texts = [f"{first} {second}" for first in words for second in words[:5]]
    texts += [f"{word} cat sat on a mat" for word in words[:3]] + ["猫", "犬 猫"]
    table = pd.DataFrame({"text": texts, "y": [row % 2 for row in range(len(texts))]})
    adapter = TransformersAdapter(*tiny_models.llama(), max_length=5)
    space = extract(adapter, table, layers=[1], out=tmp_path)
    others = pd.DataFrame({"text": ["a mat", "the mat", "on a mat sat a dog", "on a cat sat a cat"], "y": [0, 1, 0, 1]})

    def told(results):
        return [warning for warning in results.manifest["warnings"] if "texts that" in warning]

    results = space.sweep("y", controls=False, transfer={"name": "new", "activations": extract(adapter, others)})
    cut, unknown, transferred = sorted(told(results), key=lambda warning: ("transfer" in warning, "unknown" in warning))
    assert "3 of 65 rows are of texts that were cut" in cut and "2 of 65 rows are of texts that are all" in unknown
    assert "2 of 4 rows" in transferred and "texts that were cut" in results.report().read_text()
    assert not told(space.sweep("y", controls=False, where={"truncated": False, "all_unknown": False}))

    table[["y"]].to_csv(tmp_path / "y.csv", index=False)
    files = {"activations": str(tmp_path / "activations.safetensors"), "labels": str(tmp_path / "y.csv")}
    results = run({"data": files, "task": {"label": "y"}, "controls": False})
    assert "3 of the 65 texts that were extracted were cut" in " ".join(told(results))

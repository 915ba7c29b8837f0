"""Extraction against transformers run on one item at a time."""

import json
from itertools import pairwise

import numpy as np
import pytest
import tiny_models
import torch
import transformers
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file
from torch import nn

from burnprobe import Batch, ModuleAdapter, Output, TransformersAdapter, extract
from burnprobe._errors import FolderError, InputError, StudyError, StudyWarning

pytestmark = pytest.mark.filterwarnings("error::burnprobe._errors.StudyWarning")

TEXTS = ["a cat", "the dogs near the mat are unhappy, mostly", "I", "the cat sat on a mat", "naïve 12 dogs"]
SENTENCES = [["the", "cats", "do", "n't", "sit", "."], ["a"], ["New York", "is", "near", "10 000", "dogs", "café"]]
POOLS = {"first": lambda x: x[0], "last": lambda x: x[-1], "mean": lambda x: x.mean(0), "max": lambda x: x.amax(0)}


@pytest.fixture(scope="module", params=["gpt2", "bert", "llama"])
def built(request):
    return getattr(tiny_models, request.param)()


@pytest.fixture(scope="module")
def gpt2():
    return TransformersAdapter(*tiny_models.gpt2())


def alone(model, inputs):
    """[token, layer, width]"""
    with torch.no_grad():
        return torch.stack(model(torch.as_tensor(inputs)[None], output_hidden_states=True).hidden_states, 2)[0]


def stacked(space):
    """[row, layer, width]"""
    return torch.tensor(np.stack([space[layer] for layer in space.layers], 1))


def by_word(model, tokenizer, words, pool):
    """Finds a word's tokens by how many more there are once it joins the sentence."""
    states = alone(model, tokenizer(" ".join(words))["input_ids"])
    lead = int(tokenizer.num_special_tokens_to_add() > 0)
    ends = [lead + len(tokenizer.tokenize(" ".join(words[:count]))) for count in range(len(words) + 1)]
    return [POOLS[pool](states[start:end]) for start, end in pairwise(ends)]


@pytest.mark.parametrize("pool", POOLS)
def test_texts_match_unbatched_transformers(built, pool):
    model, tokenizer = built
    ids = [tokenizer(text)["input_ids"] for text in TEXTS]
    space = extract(TransformersAdapter(model, tokenizer), TEXTS, pool=pool, batch_size=3)
    torch.testing.assert_close(stacked(space), torch.stack([POOLS[pool](alone(model, own)) for own in ids]))
    places = [0 if pool == "first" else len(own) - 1 for own in ids]
    assert space.rows["text"].tolist() == TEXTS
    assert space.rows["length"].tolist() == [len(own) for own in ids]
    assert space.rows["position"].tolist() == places
    read = [own[place] for own, place in zip(ids, places, strict=True)]
    assert space.rows["token"].tolist() == tokenizer.convert_ids_to_tokens(read)


@pytest.mark.parametrize("pool", POOLS)
def test_words_match_unbatched_transformers(built, pool):
    space = extract(TransformersAdapter(*built), SENTENCES, unit="word", pool=pool)
    expected = [row for words in SENTENCES for row in by_word(*built, words, pool)]
    torch.testing.assert_close(stacked(space), torch.stack(expected))
    assert space.rows[["sentence", "position", "length", "word"]].to_numpy().tolist() == [
        [sentence, position, len(words), word]
        for sentence, words in enumerate(SENTENCES)
        for position, word in enumerate(words)
    ]


@pytest.mark.parametrize("pool", POOLS)
def test_images_match_unbatched_transformers(pool, tmp_path):
    model, processor = tiny_models.vit()
    random = np.random.default_rng(0)
    images = [Image.fromarray(random.integers(256, size=(side, 20, 3), dtype=np.uint8)) for side in (9, 16, 30)]
    pixels = processor(images, return_tensors="pt")["pixel_values"]
    images[1].save(tmp_path / "one.png")
    expected = torch.stack([POOLS[pool](alone(model, image)) for image in pixels])
    for items in (pixels, [images[0], tmp_path / "one.png", pixels[2]]):
        space = extract(TransformersAdapter(model, processor), items, pool=pool, batch_size=2)
        torch.testing.assert_close(stacked(space), expected)


def test_distilgpt2_by_name_matches_unbatched_transformers():
    name = "distilbert/distilgpt2"
    model, tokenizer = transformers.AutoModel.from_pretrained(name), transformers.AutoTokenizer.from_pretrained(name)
    expected = [row for words in SENTENCES for row in by_word(model, tokenizer, words, "last")]
    space = extract(name, SENTENCES, unit="word")
    # The first token's state runs to thousands.
    torch.testing.assert_close(stacked(space), torch.stack(expected), rtol=1e-4, atol=1e-3)
    assert space.rows["token"].tolist()[:4] == ["the", "Ġcats", "Ġdo", "'t"]


def test_a_cut_text_is_reported_and_keeps_its_start_and_special_tokens(built):
    model, tokenizer = built
    with pytest.warns(StudyWarning, match="1 of 2 texts were cut.*: 1 "):
        space = extract(TransformersAdapter(model, tokenizer), ["a cat", "a dog" + " cat" * 80], pool="last")
    ids = tokenizer("a dog" + " cat" * (62 - tokenizer.num_special_tokens_to_add()))["input_ids"]
    assert len(ids) == tiny_models.MAX_LENGTH
    torch.testing.assert_close(stacked(space)[1], alone(model, ids)[-1])
    assert space.rows["truncated"].tolist() == [False, True]


def test_words_without_a_token_stay_in_place(built):
    model, tokenizer = built
    adapter = TransformersAdapter(model, tokenizer, max_length=4 + tokenizer.num_special_tokens_to_add())
    with pytest.warns(StudyWarning) as caught:
        space = extract(adapter, [["a", "", "cat", "unheard", "dog"], [], ["a", "dog"]], unit="word")
    assert "3 of 7 rows have no token" in str(caught[1].message)
    assert "1 (''), 3 ('unheard'), 4 ('dog')" in str(caught[1].message)
    assert space.rows["has_token"].tolist() == [True, False, True, False, False, True, True]
    assert stacked(space).isnan().all(2).all(1).tolist() == (~space.rows["has_token"]).tolist()
    torch.testing.assert_close(stacked(space)[5:], torch.stack(by_word(model, tokenizer, ["a", "dog"], "last")))


def test_a_word_that_the_tokenizer_drops_shifts_nothing():
    model, tokenizer = tiny_models.bert()
    with pytest.warns(StudyWarning, match="1 of 3 rows"):
        space = extract(TransformersAdapter(model, tokenizer), [["a", "\u200b", "cat"]], unit="word")
    torch.testing.assert_close(stacked(space)[[0, 2]], torch.stack(by_word(model, tokenizer, ["a", "cat"], "last")))


@pytest.mark.parametrize("batch_size", [1, 3])
def test_an_empty_text_stays_in_place(built, batch_size):
    model, tokenizer = built
    with pytest.warns(StudyWarning, match="2 of 3 rows have no token"):
        space = extract(TransformersAdapter(model, tokenizer), ["", "a cat", None], pool="last", batch_size=batch_size)
    assert stacked(space)[[0, 2]].isnan().all()
    torch.testing.assert_close(stacked(space)[1], alone(model, tokenizer("a cat")["input_ids"])[-1])


@pytest.mark.parametrize(("dtype", "value"), [(torch.bfloat16, 1e30), (torch.float16, 6e4), (torch.float64, 1e300)])
def test_values_keep_their_type_and_range(dtype, value, tmp_path):
    items = torch.full((3, 4, 2), value, dtype=dtype)
    extract(ModuleAdapter(nn.Sequential(nn.Identity()), ["0"]), items, pool="mean", out=tmp_path)
    torch.testing.assert_close(load_file(tmp_path / "activations.safetensors")["0"], items[:, 0], rtol=0, atol=0)


def test_an_overflow_is_an_error():
    items = torch.tensor([[1.0], [1e6]]).half()
    with pytest.raises(InputError, match="layer '0', row 1; float16"):
        extract(ModuleAdapter(nn.Sequential(nn.Identity()), ["0"]), items)


class PadsLeft:
    """A state is a character's code. It notes how far the file has grown, and may be interrupted."""

    def __init__(self, folder=None, stop_at=None):
        self.folder, self.stop_at, self.sizes = folder, stop_at, []

    def encode(self, items):
        codes = torch.tensor([[ord(letter) for letter in item.rjust(max(map(len, items)), "\0")] for item in items])
        return Batch(inputs=codes, mask=codes > 0)

    def forward(self, batch, visit):
        if len(self.sizes) == self.stop_at:
            raise KeyboardInterrupt
        files = self.folder.rglob("*.safetensors") if self.folder else ()
        self.sizes.append(sum(file.stat().st_size for file in files))
        return Output(raw=visit("codes", batch.inputs[..., None].expand(-1, -1, 5000).float()))


def test_any_adapter_will_do_and_rows_are_written_as_they_come(tmp_path):
    adapter = PadsLeft(tmp_path)
    space = extract(adapter, ["abcd", "bcd", "cd", "d"], pool="first", batch_size=2, out=tmp_path)
    assert space["codes"][:, 0].tolist() == [97, 98, 99, 100]
    assert space.rows["position"].tolist() == [0, 0, 0, 0]
    assert adapter.sizes[-1] >= 20_000


def test_the_folder_describes_itself(gpt2, tmp_path):
    space = extract(gpt2, TEXTS, layers=["layer_1"], pool="mean", untrained=True, seed=3, out=tmp_path)
    assert {file.name for file in tmp_path.iterdir()} == {
        "activations.safetensors",
        "untrained.safetensors",
        "rows.jsonl",
    }
    with safe_open(tmp_path / "activations.safetensors", "numpy") as file:
        assert file.keys() == ["layer_1"]
        metadata = file.metadata()
        assert json.loads(metadata.pop("versions"))["transformers"] == transformers.__version__
        assert list(json.loads(metadata.pop("columns"))) == list(space.rows)[1:]
        assert len(metadata.pop("weights")) == 16
        assert metadata == {
            "made_by": "burnprobe extract",
            "format_version": "2",
            "model": "GPT2LMHeadModel",
            "architecture": "gpt2",
            "normalized": '["layer_2"]',
            "pool": "mean",
            "unit": "text",
            "texts": "5",
            "truncated": "0",
            "all_unknown": "0",
        }
    first = json.loads((tmp_path / "rows.jsonl").read_text("utf-8").splitlines()[0])
    assert first == {
        "text": "a cat",
        "length": 2,
        "position": 1,
        "token": "Ġcat",
        "truncated": False,
        "has_token": True,
    }
    torch.manual_seed(3)
    fresh = transformers.GPT2LMHeadModel(gpt2.model.config).eval()
    expected = torch.stack([alone(fresh, gpt2.tokenizer(text)["input_ids"]).mean(0)[1] for text in TEXTS])
    torch.testing.assert_close(torch.tensor(space.untrained["layer_1"]), expected)


def test_only_an_earlier_extraction_is_replaced_and_only_if_asked(gpt2, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    extract(gpt2, TEXTS, out=tmp_path, untrained=True)
    with pytest.raises(FolderError, match="overwrite"):
        extract(gpt2, TEXTS, out=tmp_path)
    assert len(extract(gpt2, TEXTS[:2], out=tmp_path, overwrite=True).rows) == 2
    assert {file.name for file in tmp_path.iterdir()} == {"activations.safetensors", "rows.jsonl", "notes.txt"}


@pytest.mark.parametrize("name", ["activations.safetensors", "untrained.safetensors", "rows.jsonl"])
def test_a_strangers_file_is_never_replaced(gpt2, name, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(FolderError, match=f"{name} was not written by burnprobe"):
        extract(gpt2, TEXTS, out=tmp_path, overwrite=True)
    assert (tmp_path / name).read_text() == "mine"


def test_an_interruption_leaves_things_as_they_were(tmp_path):
    extract(PadsLeft(), ["a"], out=tmp_path / "old")
    before = {file: file.is_file() and file.read_bytes() for file in tmp_path.rglob("*")}
    for out in ("old", "new/deeper"):
        with pytest.raises(KeyboardInterrupt):
            extract(PadsLeft(stop_at=1), ["b", "c"], batch_size=1, out=tmp_path / out, overwrite=True)
    assert {file: file.is_file() and file.read_bytes() for file in tmp_path.rglob("*")} == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pool": "sum"}, "pool: unknown value 'sum'"),
        ({"unit": "line"}, "unit: unknown value 'line'"),
        ({"layers": ["code"]}, "did you mean 'codes'"),
        ({"layers": "codes"}, "expected a list"),
        ({"batch_size": 0}, "batch_size is 0"),
        ({"column": "text"}, "not a table"),
        ({"untrained": True}, r"untrained\(seed\)"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(StudyError, match=message):
        extract(PadsLeft(), TEXTS, **options)

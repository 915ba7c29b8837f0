"""Rows are what the model makes of each item alone and as it was written, or else the user is told."""

import warnings

import accelerate
import numpy as np
import pandas as pd
import peft
import pytest
import tiny_models
import torch
import transformers
from test_adapters import with_gpt2_tokens
from test_extract import alone, stacked
from torch import nn

from burnprobe import Batch, ModuleAdapter, Output, TransformersAdapter, extract, intervene
from burnprobe._errors import DeviceError, InputError, StudyError, StudyWarning

pytestmark = pytest.mark.filterwarnings("error::burnprobe._errors.StudyWarning")

TEXTS = ["a cat", "the dogs near the mat are unhappy, mostly", "I", "the cat sat on a mat", "dogs are near"]
SEQUENCES = [[3, 1, 4], [1, 5, 9, 2, 6], [5], [3, 5]]


@pytest.fixture
def lenient():
    warnings.simplefilter("ignore", StudyWarning)


def last_rows(model, tokenizer, texts=TEXTS):
    return torch.stack([alone(model, tokenizer(text)["input_ids"])[-1] for text in texts])


class Embedder(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding.from_pretrained(torch.arange(20.0).reshape(10, 2))

    def forward(self, ids, attention_mask=None, **others):
        return self.table(ids)


def padded(items, width=None):
    width = width or max(map(len, items))
    return torch.tensor([item + [0] * (width - len(item)) for item in items])


@pytest.mark.parametrize(
    "inputs",
    [
        lambda ids: {"ids": ids, "attention_mask": ids > 0},
        lambda ids: transformers.BatchEncoding({"ids": ids.roll(2, 1), "attention_mask": (ids.roll(2, 1) > 0).long()}),
        lambda ids: (ids, (ids > 0).float()),
        lambda ids: Batch(inputs={"ids": ids, "attention_mask": ids > 0}),
        lambda ids: {"ids": ids, "features": {"attention_mask": ids > 0}},
        lambda ids: {"ids": ids, "src_key_padding_mask": ids == 0},
        lambda ids: {"ids": ids, "key_padding_mask": torch.where(ids == 0, -torch.inf, 0)},
        lambda ids: {"ids": ids, "lengths": (ids > 0).sum(1).tolist()},
    ],
)
def test_the_mask_that_encode_gives_keeps_padding_out(inputs):
    """Padding to a fixed width is the same for an item alone, so only the mask can show it."""
    space = extract(ModuleAdapter(Embedder(), ["table"], encode=lambda items: inputs(padded(items, 8))), SEQUENCES)
    assert space["table"][:, 0].tolist() == [2 * item[-1] for item in SEQUENCES]
    assert space.rows["length"].tolist() == [3, 5, 1, 2]


def test_a_mask_that_may_be_either_way_round_is_not_guessed():
    def encode(items):
        return {"ids": padded(items, 8), "pad_mask": padded(items, 8) == 0}

    with pytest.warns(StudyWarning, match="'pad_mask', which may flag tokens or padding") as caught:
        extract(ModuleAdapter(Embedder(), ["table"], encode=encode), SEQUENCES)
    assert len(caught) == 1


@pytest.mark.parametrize("mask", [None, "of another length"])
def test_padding_that_no_mask_covers_is_avoided(mask):
    def encode(items):
        return padded(items), mask and (padded(items) > 0).repeat_interleave(2, 1)

    with pytest.warns(StudyWarning, match="rows depend on their batch"):
        space = extract(ModuleAdapter(Embedder(), ["table"], encode=encode), SEQUENCES, pool="mean")
    np.testing.assert_allclose(space["table"][:, 0], [2 * np.mean(item) for item in SEQUENCES], rtol=1e-6)


def longrope():
    factors = {"short_factor": [1.0] * 4, "long_factor": [1.0, 9.0, 20.0, 30.0]}
    rope = {"rope_type": "longrope", "rope_theta": 1e4} | factors
    sizes = {"max_position_embeddings": 64, "original_max_position_embeddings": 8, "eos_token_id": 0}
    return with_gpt2_tokens(transformers.Phi3ForCausalLM, rope_parameters=rope, **sizes, **tiny_models.SIZES)


def convbert():
    return with_gpt2_tokens(transformers.ConvBertModel, embedding_size=16, **tiny_models.SIZES)


@pytest.mark.parametrize("build", [longrope, convbert])
def test_a_model_that_batches_change_runs_each_text_alone(build):
    with pytest.warns(StudyWarning, match="rows depend on their batch"):
        space = extract(TransformersAdapter(*build()), TEXTS, pool="last", batch_size=2)
    torch.testing.assert_close(stacked(space), last_rows(*build()))


class Noisy(nn.Module):
    def forward(self, values):
        return nn.functional.dropout(values, 0.5)


@pytest.mark.parametrize(
    ("module", "batch_size", "message"),
    [
        (Noisy(), 1, "depend on chance"),
        (Noisy(), 32, "depend on chance"),
        (nn.BatchNorm1d(64, track_running_stats=False), 32, "may depend on their batch.*more than 1 value"),
    ],
)
def test_rows_that_cannot_be_made_right_are_reported(module, batch_size, message):
    items = torch.arange(6 * 64.0).reshape(6, 64)
    with pytest.warns(StudyWarning, match=message):
        extract(ModuleAdapter(nn.Sequential(module), ["0"]), items, batch_size=batch_size)


@pytest.mark.parametrize(
    ("build", "written"),
    [(tiny_models.llama, "<s> a cat"), (tiny_models.bert, "[CLS] a cat [SEP]")],
)
def test_special_tokens_that_a_text_spells_out_are_not_added_again(build, written):
    model, tokenizer = build()
    ids = tokenizer(written, add_special_tokens=False)["input_ids"]
    space = extract(TransformersAdapter(model, tokenizer), [written], pool="mean")
    torch.testing.assert_close(stacked(space)[0], alone(model, ids).mean(0))
    words = extract(TransformersAdapter(model, tokenizer), [written], unit="word")
    torch.testing.assert_close(stacked(words), alone(model, ids))


@pytest.mark.parametrize("max_length", [None, 8, 9])
@pytest.mark.usefixtures("lenient")
def test_a_pair_has_its_separator_and_segments_and_is_cut_as_transformers_does(max_length):
    model, tokenizer = tiny_models.bert()
    tokenizer.model_input_names = ["input_ids", "token_type_ids", "attention_mask"]
    pairs = [("the cat sat on a mat", "a dog"), ("cats", "the dogs are near the mat"), ("a cat is near", "a a a a")]
    inputs = [tokenizer(*pair, truncation=True, max_length=max_length or 64, return_tensors="pt") for pair in pairs]
    expected = torch.cat([model.bert(**own).last_hidden_state.mean(1) for own in inputs]).detach().numpy()
    adapter = TransformersAdapter(model, tokenizer, max_length=max_length)
    table = pd.DataFrame(pairs, columns=["premise", "hypothesis"])
    for texts, column in [(pairs, None), (table.to_numpy(), None), (table, ["premise", "hypothesis"])]:
        np.testing.assert_allclose(extract(adapter, texts, column=column, pool="mean")["layer_2"], expected, atol=1e-5)


@pytest.mark.parametrize(("pair", "message"), [(("a cat", "a dog"), "no separator"), (("cat", "dog"), "as two words")])
def test_two_texts_that_are_joined_by_a_space_are_reported(pair, message):
    model, tokenizer = tiny_models.gpt2()
    with pytest.warns(StudyWarning, match=message):
        space = extract(TransformersAdapter(model, tokenizer), [pair])
    torch.testing.assert_close(stacked(space), last_rows(model, tokenizer, [" ".join(pair)]))


def treebank(folder, *lines):
    cells = [line.split() for line in lines]
    text = "".join("\t".join([*own[:2], *"_______", *(own[2:] or "_")]) + "\n" if own else "\n" for own in cells)
    (folder / "a.conllu").write_text(text, encoding="utf-8")
    return folder / "a.conllu"


def test_a_treebank_is_read_as_it_was_written(tmp_path):
    model, tokenizer = tiny_models.gpt2()
    lines = ["1 ( SpaceAfter=No", "2-3 isn't Gloss=x|SpaceAfter=No", "2 is", "3 n't", "4 )", "5-6 du", "5 de", "6 le"]
    path = treebank(tmp_path, *lines, "7 cat")
    assert tokenizer.tokenize("(isn't) du cat") == [*"(isn't)", "Ġd", "u", "Ġcat"]
    states = alone(model, tokenizer("(isn't) du cat")["input_ids"])
    space = extract(TransformersAdapter(model, tokenizer), path)
    torch.testing.assert_close(stacked(space), states[[0, 2, 5, 6, 8, 8, 9]])
    assert space.rows["word"].tolist() == ["(", "is", "n't", ")", "de", "le", "cat"]
    assert extract(TransformersAdapter(model, tokenizer), path, unit="text").rows["text"][0] == "(isn't) du cat"


def test_sentences_without_their_words_are_reported(tmp_path):
    with pytest.warns(StudyWarning, match="in 1 of 2 sentences every form is an underscore, from lines 4"):
        extract(TransformersAdapter(*tiny_models.gpt2()), treebank(tmp_path, "1 a", "2 _", "", "1 _", "2 _"))


@pytest.mark.parametrize("lines", [["1-2 ab", "1 a"], ["1 a", "1-2 ab", "2 b"], ["1-2 ab", "1 a", "2-3 bc", "2 b"]])
def test_a_range_that_does_not_fit_its_words_is_refused(lines, tmp_path):
    with pytest.raises(InputError, match="line [23]: .*range"):
        extract(None, treebank(tmp_path, *lines))


def test_a_first_layer_that_has_seen_other_tokens_is_not_passed_off_as_the_embedding():
    model, tokenizer = with_gpt2_tokens(transformers.MambaForCausalLM, hidden_size=16, num_hidden_layers=2)
    with pytest.warns(StudyWarning, match="layer_0 of MambaForCausalLM is no embedding") as caught:
        space = extract(TransformersAdapter(model, tokenizer), TEXTS[:1], untrained=True)
    assert len(caught) == 1
    torch.testing.assert_close(stacked(space), last_rows(model, tokenizer, TEXTS[:1]))


@pytest.mark.parametrize(
    ("module", "shape", "axis", "places"),
    [
        (nn.Linear(3, 24), (5, 6, 7, 3), -1, (1, 2)),
        (nn.ReLU(), (5, 7, 7, 3), -1, (1, 2)),
        (nn.Conv1d(3, 8, 1), (5, 3, 11), 1, (2,)),
    ],
)
def test_channels_on_another_axis_are_noticed_and_can_be_named(module, shape, axis, places):
    network, items = nn.Sequential(module), torch.rand(shape, generator=torch.Generator().manual_seed(0))
    with pytest.warns(StudyWarning, match=f"channels seem to be axis {axis}.*channel_axis"):
        extract(ModuleAdapter(network, ["0"]), items)
    for key in (axis, {"0": axis}):
        adapter = ModuleAdapter(network, ["0"], channel_axis=key)
        torch.testing.assert_close(stacked(extract(adapter, items, pool="mean"))[:, 0], network(items).mean(places))
    shift = torch.arange(float(network(items).shape[axis]))
    moved = adapter.forward(adapter.encode(items), lambda _, state: state + shift).raw
    torch.testing.assert_close((moved - network(items)).mean((0, *places)), shift)


def test_a_vision_model_with_its_channels_last_takes_the_same_key():
    sizes = {"image_size": 16, "patch_size": 4, "mlp_dim": 8, "window_size": 2, "global_attn_indexes": [1]}
    model = tiny_models.seeded(transformers.SamVisionModel, transformers.SamVisionConfig(**tiny_models.SIZES | sizes))
    pixels = torch.rand(3, 3, 16, 16, generator=torch.Generator().manual_seed(0))
    with pytest.warns(StudyWarning, match="channel_axis"):
        extract(model, pixels)
    space = extract(TransformersAdapter(model, channel_axis=-1), pixels, pool="mean")
    expected = torch.stack(model(pixels, output_hidden_states=True).hidden_states, 1).mean((2, 3))
    torch.testing.assert_close(stacked(space), expected)


def test_layers_by_number_come_in_order_of_depth():
    model, tokenizer = tiny_models.gpt2()
    space = extract(TransformersAdapter(model, tokenizer), TEXTS, layers=[-1, np.int64(0), "layer_2"])
    assert space.layers == ["layer_0", "layer_2"]
    torch.testing.assert_close(stacked(space), last_rows(model, tokenizer)[:, [0, 2]])
    with pytest.raises(StudyError, match="no layer named 'layer_-4'"):
        extract(TransformersAdapter(model, tokenizer), TEXTS, layers=[-4])


def test_layers_of_several_types_keep_their_order():
    class Widening:
        def encode(self, items):
            return Batch(inputs=torch.stack(items))

        def forward(self, batch, visit):
            return Output(raw=[visit("shallow", batch.inputs.half()), visit("deep", batch.inputs)])

    assert extract(Widening(), torch.ones(3, 2)).layers == ["shallow", "deep"]


def test_a_loaded_model_in_another_type_is_as_if_loaded_in_it_and_is_a_copy(tmp_path):
    model, tokenizer = tiny_models.llama()
    model.save_pretrained(tmp_path)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.bfloat16)
    cast = TransformersAdapter(model, tokenizer, dtype="bfloat16").model
    for own, expected in zip(
        [*cast.parameters(), *cast.buffers()], [*loaded.parameters(), *loaded.buffers()], strict=True
    ):
        torch.testing.assert_close(own, expected, rtol=0, atol=0)
    assert all(map(torch.equal, model.parameters(), tiny_models.llama()[0].parameters()))


@pytest.mark.parametrize(
    "offload", [accelerate.disk_offload, lambda model, _, **to: accelerate.cpu_offload(model, **to)]
)
def test_an_offloaded_model_gives_the_same_rows_and_stays_offloaded(offload, tmp_path):
    model, tokenizer = tiny_models.llama()
    expected = last_rows(*tiny_models.llama())
    offload(model, tmp_path, execution_device="cpu")
    space = extract(TransformersAdapter(model, tokenizer), TEXTS, layers=[0, 1], untrained=True)
    torch.testing.assert_close(stacked(space), expected[:, :2])
    assert all(weight.is_meta for weight in model.parameters())
    with pytest.raises(StudyError, match="dtype: this model is offloaded"):
        TransformersAdapter(model, tokenizer, dtype="float16")
    network = offload(nn.Sequential(nn.Linear(2, 2)), tmp_path / "module", execution_device="cpu")
    rows = stacked(extract(ModuleAdapter(network, ["0"]), torch.eye(2)))[:, 0]
    torch.testing.assert_close(rows, network(torch.eye(2)))


def test_a_model_without_weights_is_refused():
    model, tokenizer = tiny_models.llama()
    with pytest.raises(StudyError, match="has no weights"):
        TransformersAdapter(model.to("meta"), tokenizer)


def test_quantised_weights_do_not_pass_for_untrained_ones():
    network = nn.Sequential(nn.Linear(2, 2))
    network.codes = nn.Parameter(torch.ones(2, 2, dtype=torch.int8), requires_grad=False)
    with pytest.raises(StudyError, match="not quantised"):
        extract(ModuleAdapter(network, ["0"]), torch.eye(2), untrained=True)


def test_lora_is_read_from_its_wrapper_and_from_its_folder(tmp_path):
    model, tokenizer = tiny_models.llama()
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path / "base")
    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "base")
    tuned = peft.get_peft_model(model, peft.LoraConfig(target_modules=["v_proj"], init_lora_weights=False))
    tuned.save_pretrained(tmp_path / "lora")
    spaces = [extract(given, TEXTS) for given in (tuned, nn.DataParallel(tuned), tmp_path / "lora")]
    expected = last_rows(tuned.merge_and_unload(), tokenizer)
    assert (expected - last_rows(*tiny_models.llama())).abs().max() > 0.01
    for space in spaces:
        torch.testing.assert_close(stacked(space), expected)


def test_a_tuned_prompt_is_not_dropped():
    model, tokenizer = tiny_models.llama()
    tuned = peft.get_peft_model(model, peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2))
    with pytest.raises(StudyError, match="PromptTuningConfig acts from outside"):
        TransformersAdapter(tuned, tokenizer)


@pytest.mark.parametrize(("cuda", "mps", "name"), [(True, True, "cuda"), (False, True, "mps"), (False, False, "cpu")])
def test_a_model_by_name_goes_to_the_first_device_that_there_is(cuda, mps, name, tmp_path, monkeypatch):
    model, tokenizer = tiny_models.gpt2()
    model.save_pretrained(tmp_path)
    moves = []
    monkeypatch.setattr(type(model), "to", lambda self, device: moves.append(device.type) or self)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    TransformersAdapter(tmp_path, tokenizer)
    assert moves == [name]


class Exhausted(nn.Module):
    def forward(self, values):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")


@pytest.mark.parametrize(
    ("module", "encode", "error", "message"),
    [
        (nn.Linear(3, 3), None, StudyError, r"the model failed on rows 0, 1 .*mat1 and mat2.*\(RuntimeError\)"),
        (nn.Identity(), lambda items: items[9], StudyError, "encoding failed on rows 0, 1 .*IndexError"),
        (Exhausted(), None, DeviceError, "ran out of memory.*lower batch_size"),
    ],
)
def test_a_librarys_exception_becomes_ours_and_stays_its_cause(module, encode, error, message):
    with pytest.raises(error, match=message) as caught:
        extract(ModuleAdapter(nn.Sequential(module), ["0"], encode=encode), torch.eye(2))
    assert caught.value.__cause__ is not None


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda model, tokenizer: TransformersAdapter(model, "gpt2"), "tokenizer is a str"),
        (lambda model, tokenizer: TransformersAdapter(model, tokenizer, device=[0]), "does not open"),
        (lambda model, tokenizer: TransformersAdapter(model, tokenizer, channel_axis=3), "channel_axis is 3"),
        (lambda model, tokenizer: ModuleAdapter(model, 3), "layers is 3"),
        (lambda *built: extract(TransformersAdapter(*built), TEXTS, layers=3), "layers is 3"),
        (lambda *built: extract(TransformersAdapter(*built), torch.tensor(1)), "reading texts failed"),
        (lambda *built: extract(TransformersAdapter(*built), ["a", "\ud83d", "b"]), "row 1 .*not valid Unicode"),
    ],
)
def test_a_wrong_argument_is_named(make, message):
    with pytest.raises((StudyError, InputError, DeviceError), match=message):
        make(*tiny_models.gpt2())


@pytest.mark.usefixtures("lenient")
class TestInterventions:
    texts = tuple(" ".join(np.random.default_rng(row).choice(tiny_models.WORDS, 2 + row % 9)) for row in range(40))

    def probe(self, built):
        labels = ["cat" in text for text in self.texts]
        return extract(TransformersAdapter(*built), self.texts).linear_probe(labels, "layer_0")

    def effects(self, built, probe, **options):
        options = {"behaviour": lambda output: output.logits[:, 2] - output.logits[:, 3], "controls": 1} | options
        return intervene(TransformersAdapter(*built), self.texts[:10], probe, doses=[1], **options).table

    def test_training_mode_and_checkpointing_change_nothing(self):
        model, tokenizer = tiny_models.gpt2()
        probe = self.probe((model, tokenizer))
        expected = self.effects((model, tokenizer), probe)
        model.train().gradient_checkpointing_enable()
        pd.testing.assert_frame_equal(self.effects((model, tokenizer), probe), expected)
        assert "gradient" in set(expected.test) and model.training

    def test_batches_do_not_change_what_follows_the_edit(self):
        model, tokenizer = tiny_models.gpt2()
        model.transformer.h[1].register_forward_hook(lambda _, __, states: states + states.mean(0))
        probe = self.probe((model, tokenizer))
        with pytest.warns(StudyWarning, match="depend on their batch.*'logits' differs"):
            found = self.effects((model, tokenizer), probe)
        pd.testing.assert_frame_equal(found, self.effects((model, tokenizer), probe, batch_size=1))

    def test_a_behaviour_of_logits_that_do_not_exist_is_explained(self):
        built = tiny_models.gpt2(transformers.GPT2Model)
        with pytest.raises(StudyError, match="has `raw` but no `logits`"):
            self.effects(built, self.probe(built))

"""Chats, spans and tokens, against transformers run on one item at a time."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
import tiny_models
import torch
from test_extract import POOLS, PadsLeft, alone, stacked
from torch import nn

from burnprobe import LatentSpace, ModuleAdapter, TransformersAdapter, extract, intervene
from burnprobe._errors import InputError, StudyError, StudyWarning
from burnprobe._extraction.command import main

pytestmark = pytest.mark.filterwarnings("error::burnprobe._errors.StudyWarning")

# As real ones do, it writes the BOS, trims, drops a message's reasoning, and refuses some chats.
TEMPLATE = """{{ bos_token }}{% for message in messages %}
{%- if message.role == 'tool' %}{{ raise_exception('No tools') }}{% endif %}
{%- if 'tool_calls' in message %} call{% endif %} {{ message.role }}: {{ message.content.split('|')[-1] | trim }};
{%- endfor %}"""


def chat(*contents):
    return [{"role": ("user", "assistant")[turn % 2], "content": text} for turn, text in enumerate(contents)]


CHATS = [chat("a cat", "a cat"), chat("assistant", " dogs sat|the mat ", "mat", "is near")]


@pytest.fixture(scope="module")
def llama():
    model, tokenizer = tiny_models.llama()
    tokenizer.chat_template = TEMPLATE
    return TransformersAdapter(model, tokenizer)


def states(llama, messages):
    return alone(llama.model, llama.tokenizer.apply_chat_template(messages, return_dict=True)["input_ids"])


def replies(llama, messages):
    """The places of the assistant's tokens: those between a colon and a semicolon, in every other message."""
    tokens = llama.tokenizer.tokenize(llama.tokenizer.apply_chat_template(messages, tokenize=False))
    starts, ends = ([place for place, token in enumerate(tokens) if token == mark] for mark in ":;")
    return [place for start, end in zip(starts[1::2], ends[1::2], strict=True) for place in range(start + 1, end)]


@pytest.mark.parametrize("form", ["list", "rendered", "csv", "jsonl", "parquet", "parts"])
def test_a_chat_goes_through_its_template_in_any_form(llama, form, tmp_path):
    texts = tmp_path / f"chats.{form}"
    match form:
        case "list":
            texts = CHATS
        case "rendered":
            texts = llama.tokenizer.apply_chat_template(CHATS, tokenize=False)
        case "csv":
            pd.DataFrame({"text": map(json.dumps, CHATS), "y": 1}).to_csv(texts, index=False)
        case "jsonl":
            pd.DataFrame({"messages": CHATS}).to_json(texts, orient="records", lines=True)
        case "parquet":
            pd.DataFrame({"messages": [[own | {"tool_calls": None} for own in c] for c in CHATS]}).to_parquet(texts)
        case "parts":
            texts = [[own | {"content": [{"type": "text", "text": own["content"]}]} for own in c] for c in CHATS]
    expected = torch.stack([states(llama, messages).mean(0) for messages in CHATS])
    torch.testing.assert_close(stacked(extract(llama, texts, pool="mean")), expected)


def test_roles_choose_their_contents_tokens_for_each_of_several_poolings(llama):
    space = extract(llama, CHATS, roles=["assistant"], pool=list(POOLS), layers=[1, 2])
    assert space.layers == [f"{pool}/layer_{depth}" for pool in POOLS for depth in (1, 2)]
    chosen = [states(llama, messages)[replies(llama, messages), 1:] for messages in CHATS]
    expected = torch.stack([torch.cat([pool(own) for pool in POOLS.values()]) for own in chosen])
    torch.testing.assert_close(stacked(space), expected)
    assert space.rows["token"].tolist() == ["▁a", "▁the"]
    assert space.rows["position"].tolist() == [replies(llama, messages)[0] for messages in CHATS]


def test_a_row_for_each_token_has_its_sequence_role_and_labels(llama, tmp_path):
    table = pd.DataFrame({"text": CHATS, "y": ["no", "yes"]})
    extract(llama, table, unit="token", untrained=True, out=tmp_path)
    space, expected = LatentSpace.open(tmp_path), [states(llama, messages) for messages in CHATS]
    torch.testing.assert_close(stacked(space), torch.cat(expected))
    assert stacked(space.untrained).shape == stacked(space).shape
    assert space.rows[["sequence", "position", "y"]].to_numpy().tolist() == [
        [row, place, table.y[row]] for row, own in enumerate(expected) for place in range(len(own))
    ]
    said = space.rows.groupby("role").token.sum().to_dict()
    assert said == {"user": "▁a▁cat▁assistant▁mat", "assistant": "▁a▁cat▁the▁mat▁is▁near"}
    only = extract(llama, table, unit="token", roles="assistant")
    torch.testing.assert_close(stacked(only), stacked(space)[(space.rows.role == "assistant").tolist()])


def test_tokens_of_any_adapter_leave_padding_out_and_an_empty_text_stays_in_place():
    with pytest.warns(StudyWarning, match=r"1 of 3 texts have no token.*: 1 \(''\)"):
        space = extract(PadsLeft(), ["ab", "", "cde"], unit="token")
    np.testing.assert_array_equal(space["codes"][:, 0], [97, 98, np.nan, 99, 100, 101])
    assert space.rows["sequence"].tolist() == [0, 0, 1, 2, 2, 2]
    items = torch.arange(24.0).reshape(2, 4, 3)
    unmasked = extract(ModuleAdapter(nn.Sequential(nn.Identity()), ["0"]), items, unit="token")
    np.testing.assert_array_equal(unmasked["0"], items.flatten(0, 1))


@pytest.mark.parametrize("span", ["cat sat", [11, 18], np.array([12, 17]), "(11, 18)"])
def test_a_span_is_whole_words_or_characters(llama, span):
    table = pd.DataFrame({"text": ["tomcat sat cat sat on", "a dog"], "part": [span, "og"]})
    first, second = (alone(llama.model, llama.tokenizer(text)["input_ids"]) for text in table.text)
    expected = torch.stack([first[-3:-1].mean(0), second[-1]])
    torch.testing.assert_close(stacked(extract(llama, table, span="part", pool="mean")), expected)


def test_a_span_is_sought_in_the_roles_messages_and_in_either_text_of_a_pair(llama):
    expected = states(llama, CHATS[0])[replies(llama, CHATS[0])[-1]]
    for span in ("cat", [2, 5]):
        torch.testing.assert_close(stacked(extract(llama, CHATS[:1], roles=["assistant"], span=[span]))[0], expected)
    rows = extract(TransformersAdapter(*tiny_models.bert()), [("the cat sat", "a dog is")], span=["dog"]).rows
    assert rows[["token", "position"]].to_numpy().tolist() == [["dog", 6]]


def test_a_span_that_is_ambiguous_or_cut_is_reported(llama):
    with pytest.warns(StudyWarning, match="more than once, and the first is read: 1 "):
        assert extract(llama, ["a cat", "a cat a cat"], span=["cat", "cat"]).rows["position"].tolist() == [2, 2]
    short = TransformersAdapter(llama.model, llama.tokenizer, max_length=3)
    with pytest.warns(StudyWarning) as caught:
        space = extract(short, ["a cat sat"] * 2, span=["a cat", "cat sat"])
    assert space.rows["has_token"].tolist() == [True, False] and "1 of 2 rows have no token" in str(caught[-1].message)


def test_a_role_that_no_chat_has_is_reported(llama):
    with pytest.warns(StudyWarning, match="no message of any chat has the role 'asistant'"):
        extract(llama, CHATS, roles=["user", "asistant"])


@pytest.mark.parametrize(
    ("faulty", "options", "message"),
    [
        (chat("a"), {"roles": ["assistant"]}, "no message has the role 'assistant'; this chat has user"),
        ("a cat", {"roles": ["assistant"]}, "this is no chat"),
        (chat("a", "dog"), {"span": "cat"}, "the span 'cat' is not in the text"),
        (chat("a", "cat"), {"span": None}, "the span is None"),
        (chat("a", "cat"), {"span": [0, 1]}, "needs one text or message"),
        ("cat", {"span": [1, 4]}, "not within the text's 3 characters"),
        ([{"role": "tool", "content": "a"}], {}, "template refuses this chat: No tools"),
        ([{"speaker": "human", "value": "a"}], {}, "message 0 is"),
        (chat("a", 7), {}, "the content of message 1 is 7"),
        (str(CHATS[0]), {}, "looks like a chat, but is not JSON"),
    ],
)
def test_a_faulty_row_is_named_before_the_long_run(llama, faulty, options, message):
    texts = [CHATS[0]] * 7 + [faulty] + [chat("cat", "cat")] * 29 + [faulty]
    if "span" in options:
        options = {"span": ["cat"] * 7 + [options["span"]] + ["cat"] * 30}
    passes = []
    hook = llama.model.model.embed_tokens.register_forward_hook(lambda *_: passes.append(1))
    with hook, pytest.raises(InputError, match=rf"row 7 \(counting from 0\): .*{message}"):
        extract(llama, texts, batch_size=1, **options)
    assert not passes


def test_a_model_without_a_template_names_the_row():
    with pytest.raises(InputError, match="row 1 .*no chat template"):
        extract(TransformersAdapter(*tiny_models.gpt2()), ["a cat", json.dumps(CHATS[0])])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"unit": "token", "pool": "mean"}, "pools nothing"),
        ({"pool": "none"}, "set unit to 'token'"),
        ({"unit": "word", "span": ["a"]}, "not of 'word'"),
        ({"span": ["a", "b"]}, "a span for each of the 1 texts"),
        ({"roles": []}, "roles is"),
        ({"roles": ["user"]}, "need a TransformersAdapter"),
    ],
)
def test_options_that_do_not_go_together_are_refused(options, message):
    with pytest.raises(StudyError, match=message):
        extract(PadsLeft(), ["a"], **options)


@pytest.mark.parametrize("kind", ["transformers", "module"])
def test_the_model_stops_after_the_last_layer_that_is_wanted(kind):
    model, tokenizer = tiny_models.llama()
    adapter, layer = TransformersAdapter(model, tokenizer), "layer_1"
    if kind == "module":
        adapter, layer = ModuleAdapter(model, ["model.layers.0"], encode=adapter.encode), "model.layers.0"
    calls = []
    model.model.layers[1].register_forward_pre_hook(lambda *_: calls.append(1))
    space = extract(adapter, ["a cat"] * 20, pool="last", layers=[layer], batch_size=1)
    assert len(calls) <= 2
    torch.testing.assert_close(stacked(space)[-1, 0], alone(model, tokenizer("a cat")["input_ids"])[-1, 1])


@pytest.mark.parametrize("choice", [{"roles": ["assistant"]}, {"span": "said"}])
def test_an_intervention_edits_the_tokens_that_made_the_rows(llama, choice):
    """The behaviour is the mean of the assistant's tokens along the probe's direction, so a dose moves it by one."""
    warnings.simplefilter("ignore", StudyWarning)
    random = np.random.default_rng(0)
    said = [" ".join(random.choice(tiny_models.WORDS, random.integers(1, 4))) for _ in range(40)]
    table = pd.DataFrame({"text": [chat("Hi", text) for text in said], "said": said, "y": np.arange(40) % 2})
    bare = TransformersAdapter(llama.model.model, llama.tokenizer)
    space = extract(bare, table, pool=["last", "mean"], **choice)
    probe = space.linear_probe("y", "mean/layer_2", controls={"permutations": 0})
    unit = torch.tensor(probe.direction[0] / np.linalg.norm(probe.direction), dtype=torch.float32)
    places = [replies(llama, messages) for messages in table.text]

    def along(output):
        own = zip(output.raw.last_hidden_state, output.rows, strict=True)
        return torch.stack([state[places[row]].mean(0) for state, row in own]) @ unit

    effects = intervene(bare, table, probe, behaviour=along, doses=[1], controls=1, counterfactuals=table[::-1])
    assert effects.dose_response.change[1] == pytest.approx(np.std(space["mean/layer_2"] @ unit.numpy()), rel=1e-3)


def test_the_command_reads_chats(llama, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for part in (llama.model, llama.tokenizer):
        part.save_pretrained("model")
    pd.DataFrame({"inputs": map(json.dumps, CHATS), "said": "a"}).to_json("a.jsonl", orient="records", lines=True)
    flags = "--column inputs --roles assistant --pool mean,max --layers -1,-2"
    assert main(f"model a.jsonl --out out {flags}".split()) == 0
    expected = extract(llama, CHATS, roles=["assistant"], pool=["mean", "max"], layers=[1, 2])
    torch.testing.assert_close(stacked(LatentSpace.open("out")), stacked(expected))

"""Chats with tools, reasoning and typed parts, against `apply_chat_template`; and marked spans."""

import json

import numpy as np
import pandas as pd
import pytest
import tiny_models

from burnprobe import InputError, LatentSpace, StudyError, StudyWarning, TransformersAdapter, extract
from burnprobe._extraction.command import main

pytestmark = pytest.mark.filterwarnings("error::burnprobe._errors.StudyWarning")

# As Qwen3's does, it prints tools and arguments as JSON, trims, and keeps only the last turn's thoughts.
AGENT = """{% if tools %}tools {{ tools | tojson }};{% endif %}
{%- for m in messages if m.role in ['user', 'assistant', 'tool'] %}{% set parts = (m.content or '').split('</t>') %}
{{- m.role }}:{% if loop.last and m.role == 'assistant' %}<t>
{{- m.reasoning_content or (parts[0].replace('<t>', '').strip() if parts | length > 1 else '') }}</t>{% endif %}
{{- parts[-1].strip() }}
{%- for c in m.tool_calls or [] %}<c>{{ c.function.name }}{{ c.function.arguments | tojson }}</c>{% endfor %};
{%- endfor %}{% if add_generation_prompt %}assistant:{% endif %}"""
TYPED = """{% for m in messages %}{{ m.role }}:
{%- for p in m.content if p.type == 'text' %}{{ p.text }}|{% endfor %}{% endfor %}"""
PLAIN = "{% for m in messages %}{{ m.role }}:{{ m.content }};{% endfor %}"


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def calling(name, **arguments):
    return say("assistant", None, tool_calls=[{"type": "function", "function": {"name": name, "arguments": arguments}}])


def tool(name, **properties):
    return {"type": "function", "function": {"name": name, "parameters": {"properties": properties}}}


CHATS = [[say("user", "hi"), calling("go", to="x", n=3)], [say("user", "ho"), calling("put", ids=[1, 2], at=0.5)]]
TOOLS = [[tool("go", to={"type": "string"}, n={"type": "integer"})], [tool("put", ids={"type": "array"})]]


def model_with(template):
    model, tokenizer = tiny_models.llama()
    model.config.max_position_embeddings = 512
    tokenizer.chat_template = template
    return TransformersAdapter(model, tokenizer)


@pytest.fixture(scope="module")
def agent():
    return model_with(AGENT)


def tokens(adapter, texts, **options):
    return extract(adapter, texts, unit="token", layers=[0], **options).rows


def spelled(rows):
    return "".join(rows.token).replace("▁", " ").strip()


def expected(adapter, chat, **options):
    ids = adapter.tokenizer.apply_chat_template(chat, return_dict=True, **options)["input_ids"]
    return adapter.tokenizer.convert_ids_to_tokens(ids)


@pytest.mark.parametrize("source", ["lists", "csv", "jsonl", "parquet", "pandas", "arrow"])
def test_chats_with_tools_are_rendered_alike_from_every_source(agent, source, tmp_path):
    table, texts = pd.DataFrame({"messages": CHATS, "tools": TOOLS}), tmp_path / f"chats.{source}"
    match source:
        case "lists":
            texts = table
        case "csv":
            table.map(json.dumps).to_csv(texts, index=False)
        case "jsonl":
            table.to_json(texts, orient="records", lines=True)
        case _:
            table.to_parquet(texts)
    if source in ("pandas", "arrow"):
        texts = pd.read_parquet(texts, **({"dtype_backend": "pyarrow"} if source == "arrow" else {}))
    found = tokens(agent, texts, add_generation_prompt=True).groupby("sequence").token.agg(list).tolist()
    pairs = zip(CHATS, TOOLS, strict=True)
    assert found == [expected(agent, chat, tools=tools, add_generation_prompt=True) for chat, tools in pairs]


def test_a_null_that_was_written_stays_and_tools_may_be_given_for_all(agent):
    chat = [calling("go", to=None)]
    assert tokens(agent, [chat], tools=TOOLS[0]).token.tolist() == expected(agent, chat, tools=TOOLS[0])
    table = pd.DataFrame({"messages": [chat], "tools": [7]})
    assert tokens(agent, table, tools="").token.tolist() == expected(agent, chat)
    with pytest.raises(InputError, match="row 0 .*tools is 7"):
        tokens(agent, table)


def test_a_roles_tokens_are_its_reasoning_its_content_and_its_calls(agent):
    chat = [*CHATS[0], say("tool", "go"), say("assistant", "done", reasoning_content="hm")]
    assert spelled(tokens(agent, [chat], roles=["assistant"])) == 'go{"to": "x", "n": 3hmdone'
    assert spelled(tokens(agent, [chat], roles=["tool", "user"])) == "higo"


def test_contents_get_the_form_that_the_template_takes():
    parts = [say("user", [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}])]
    assert spelled(tokens(model_with(TYPED), [parts])) == "user:a|b|"
    assert spelled(tokens(model_with(TYPED), [[say("user", "ab")]])) == "user:ab|"
    assert spelled(tokens(model_with(PLAIN), [parts])) == "user:ab;"
    assert spelled(tokens(model_with(TYPED), [parts], span=[[1, 2]])) == "b"


def test_messages_of_from_and_value_are_a_chat(agent, tmp_path):
    chat = [{"from": "human", "value": "hi"}, {"from": "gpt", "value": "{'to': 1}"}]
    pd.DataFrame({"id": [0], "conversations": [json.dumps(chat)]}).to_csv(tmp_path / "a.csv", index=False)
    assert tokens(agent, tmp_path / "a.csv").token.tolist() == expected(
        agent, [say("user", "hi"), say("assistant", "{'to': 1}")]
    )


def test_what_the_template_leaves_out_is_not_passed_over(agent):
    with pytest.raises(InputError, match="row 0 .*leaves out message 0, whose role is 'developer'"):
        tokens(agent, [[say("developer", "obey"), say("user", "hi")]])
    with pytest.raises(InputError, match="leaves out the tool_calls of message 1"):
        tokens(model_with(PLAIN), CHATS)
    with pytest.warns(StudyWarning, match="does not render tools"):
        tokens(model_with(PLAIN), [[say("user", "hi")]], tools=TOOLS[0])


@pytest.mark.parametrize("after", [[], [say("user", "so")]], ids=["last turn", "earlier turn"])
@pytest.mark.parametrize("opening", ["", "\n\n", "<t> x y\n</t>\n\n"])
def test_characters_are_counted_in_the_message_as_it_was_given(agent, opening, after):
    chat, start = [say("user", "hi"), say("assistant", f"{opening}x y z "), *after], len(opening) + 2
    assert spelled(tokens(agent, [chat], roles=["assistant"], span=[[start, start + 1]])) == "y"
    rows = tokens(agent, [chat], mark=[[[1, start, start + 1]]])
    assert rows[rows.marked][["token", "start", "end", "message"]].to_numpy().tolist() == [["y", start, start + 1, 1]]
    assert rows.token[rows.marked.idxmax() + 2] == "z"


def test_a_span_that_the_template_drops_is_refused(agent):
    chat = [say("assistant", "<t>x</t>y"), say("user", "hi")]
    with pytest.raises(InputError, match=r"leaves out the span \[3, 4\), which is 'x'"):
        tokens(agent, [chat], roles=["assistant"], span=[[3, 4]])


@pytest.mark.parametrize(
    "spans",
    [
        [[2, 5], [6, 9]],
        np.array([[2, 5], [6, 9]]),
        "[(2, 5), (6, 9)]",
        [{"start": 2, "end": 5}, (6, 9)],
        json.dumps([{"start": 2, "end": 5, "why": "it's a dog", "is_sure": True}, [6, 9]]),
        str([{"start": 2, "end": 5, "why": "it's a dog", "is_sure": True}, (6, 9)]),
    ],
)
def test_marked_spans_become_labels_of_tokens(spans):
    table = pd.DataFrame({"text": ["a cat sat on", "a dog", ""], "wrong": [spans, None, []]})
    with pytest.warns(StudyWarning, match="no token"):
        rows = tokens(TransformersAdapter(*tiny_models.bert()), table, mark="wrong")
    marked = rows[rows.marked][["token", "start", "end", "marked_span"]]
    assert marked.to_numpy().tolist() == [["cat", 2, 5, 0], ["sat", 6, 9, 1]]
    assert rows.start[rows.token == "[CLS]"].isna().all() and not {"wrong", "message"} & set(rows)


@pytest.mark.parametrize(
    ("text", "spans", "message"),
    [
        ("a cat", [2, 5], "expected a list of"),
        ("a cat", [[2, 6]], "not within the text's 5 characters"),
        ([say("user", "a"), say("assistant", "b")], [[0, 1]], r"give \[message, start, end\)"),
        ([say("user", "a")], [[1, 0, 1]], "there are only 1"),
    ],
)
def test_a_faulty_mark_is_named(agent, text, spans, message):
    with pytest.raises(InputError, match=f"row 0 .*{message}"):
        tokens(agent, [text], mark=[spans])
    with pytest.raises(StudyError, match="set unit to 'token'"):
        extract(agent, [text], mark=[spans])


def test_the_command_marks_chats_and_shows_progress_in_a_log(agent, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for part in (agent.model, agent.tokenizer):
        part.save_pretrained("model")
    chat = [say("user", "hi"), say("assistant", " x y")]
    pd.DataFrame({"messages": [chat], "bad": [[[3, 4]]]}).to_json("a.jsonl", orient="records", lines=True)
    arguments = "model a.jsonl --out out --overwrite --unit token --roles assistant --mark bad --add-generation-prompt"
    assert main(arguments.split()) == 0
    rows, printed = LatentSpace.open("out").rows, capsys.readouterr()
    assert rows.token[rows.marked].tolist() == ["y"] and "--label marked" in printed.out
    assert "100% activations: 1 of 1" in printed.err
    assert main([*arguments.split(), "--quiet"]) == 0 and "% activations" not in capsys.readouterr().err

"""A probe knows how its activations were made, holds others against that, and shares no local path."""

import json
import pickle
import shutil
import warnings
from pathlib import Path

import gguf
import numpy as np
import pandas as pd
import pytest
import tiny_models
import torch
from needles import BARE
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import burnprobe
from burnprobe import InputError, LatentSpace, StudyError, StudyWarning

LABELS = np.arange(40) % 2
MEAN = {"pool": "mean", "layers": [1]}


def adapter_of(seed=0):
    model, tokenizer = tiny_models.llama(seed=seed)
    tokenizer.chat_template = "{% for m in messages %} {{ m.role }}: {{ m.content }};{% endfor %}"
    tokenizer.chat_template += "{% if add_generation_prompt %} assistant:{% endif %}"
    return burnprobe.TransformersAdapter(model, tokenizer)


def chats(seed=0):
    random = np.random.default_rng(seed)
    texts = (" ".join([*random.choice(tiny_models.WORDS[6:], 5), "dog" if label else "cat"]) for label in LABELS)
    return [[{"role": "user", "content": "a mat"}, {"role": "assistant", "content": text}] for text in texts]


def encoder(seed):
    weight = torch.randn(tiny_models.WIDTH, tiny_models.WIDTH, generator=torch.Generator().manual_seed(seed))
    return {"layer_1": lambda states: (states @ weight).relu()}


@pytest.fixture(scope="module")
def adapter():
    return adapter_of()


@pytest.fixture(scope="module")
def space(adapter):
    return burnprobe.extract(adapter, chats(), untrained=True, **MEAN)


@pytest.fixture(scope="module")
def probe(space):
    return space.take(slice(None)).linear_probe(LABELS, **BARE)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"pool": "last"}, 'pool "mean", and is given rows of pool "last"'),
        ({"pool": None, "unit": "token"}, "is given single tokens"),
        ({"roles": ["assistant"]}, 'all roles, and is given the tokens of the roles "assistant"'),
        ({"site": "mlp"}, 'is given the site "mlp"'),
        ({"encoder": encoder(0)}, "is given an encoder's features"),
    ],
)
def test_another_making_is_refused_wherever_a_probe_meets_it(adapter, space, probe, other, message):
    new = burnprobe.extract(adapter, chats(1), **{key: value for key, value in (MEAN | other).items() if value})
    for given in (new, new.take([0, 1]), pickle.loads(pickle.dumps(new)), pickle.loads(pickle.dumps(new.take([0])))):
        with pytest.raises(InputError, match=f"{message}.*check=False"):
            probe.predict(given)
    transfer = {"name": "new", "activations": new.take(np.arange(40)), "labels": LABELS}
    for monitor in (None, {"benign": "new"}):
        with pytest.raises(StudyError, match=f'transfer "new".*{message}.*`check`'):
            space.sweep(LABELS, transfer=transfer, monitor=monitor, **BARE)
    if "site" not in other:
        assert np.array_equal(probe.predict_proba(new, check=False), probe.predict_proba(new["layer_1"]))
        assert "new" in set(space.sweep(LABELS, transfer=transfer | {"check": False}, **BARE).table("metrics").dataset)


def test_a_probe_of_the_prompt_for_a_reply_refuses_chats_without_one(adapter):
    prompted, ended = (
        burnprobe.extract(adapter, chats(), layers=[1], add_generation_prompt=has) for has in (True, False)
    )
    probe = prompted.linear_probe(LABELS, **BARE)
    assert len(probe.predict(prompted)) == len(probe.predict(ended, check=False)) == 40
    with pytest.raises(InputError, match="is given the last tokens of texts without `add_generation_prompt`"):
        probe.predict(ended)
    probe.watch(adapter)
    probe.stream().push(burnprobe.extract(adapter, chats()[:1], unit="token", layers=[1]))


def test_another_encoder_is_refused(adapter):
    first, same, other = (burnprobe.extract(adapter, chats(), encoder=encoder(seed), **MEAN) for seed in (0, 0, 1))
    probe = first.linear_probe(LABELS, **BARE)
    assert len(probe.predict(same)) == 40
    with pytest.raises(InputError, match="the features of encoder"):
        probe.predict(other)


def test_tokens_pooled_by_a_study_suit_texts_pooled_alike(adapter, space):
    tokens = burnprobe.extract(adapter, pd.DataFrame({"messages": chats(), "y": LABELS}), unit="token", layers=[1])
    probe = tokens.linear_probe("y", sequence="sequence", **BARE)
    assert np.allclose(probe.predict_proba(space), probe.predict_proba(tokens), atol=1e-4)
    with pytest.raises(InputError, match='pool "last"'):
        probe.predict(burnprobe.extract(adapter, chats(), pool="last", layers=[1]))
    with pytest.raises(InputError, match='roles "assistant"'):
        probe.stream().push(burnprobe.extract(adapter, chats()[:1], unit="token", roles=["assistant"], layers=[1]))
    first = tokens.take(tokens.rows.sequence == 0)
    assert probe.stream().push(first)[-1] == pytest.approx(probe.predict_proba(space)[0, 1], abs=1e-4)


def test_a_column_of_the_input_is_not_taken_for_the_numbers_of_the_texts(adapter):
    table = pd.DataFrame({"messages": chats(), "y": LABELS})
    tokens, named = (
        burnprobe.extract(adapter, given, unit="token", layers=[1]) for given in (table, table.assign(sequence="ACGT"))
    )
    probe = tokens.linear_probe("y", sequence="sequence", **BARE)
    assert probe.predict(named).equals(probe.predict(tokens))
    with pytest.raises(InputError, match="a stream takes one text"):
        probe.stream().push(named)
    [expected], [found] = (
        given.sweep("y", probe="token-linear", **BARE).summary.cross_entropy for given in (tokens, named)
    )
    assert found == expected


def test_intervene_follows_how_a_study_pooled_tokens_and_warns_of_another_model(adapter):
    tokens = burnprobe.extract(adapter, pd.DataFrame({"messages": chats(), "y": LABELS}), unit="token", layers=[1])
    probe = tokens.linear_probe("y", sequence="sequence", **BARE)
    design = {"behaviour": lambda output: output.logits[:, 5], "controls": 1, "doses": [1], "progress": False}
    with pytest.raises(StudyError, match="pooled by 'mean', and not by 'last'"):
        burnprobe.intervene(adapter, chats(1)[:4], probe, pool="last", **design)
    with pytest.warns(StudyWarning, match="activations of the model"):
        burnprobe.intervene(adapter_of(seed=1), chats(1)[:4], probe, **design)


def test_other_weights_get_a_warning_and_the_same_get_none(space, probe):
    other = burnprobe.extract(adapter_of(seed=1), chats(1), **MEAN)
    for given, message in [(space.untrained.take([0]), "with untrained weights"), (other, "activations of the model")]:
        with pytest.warns(StudyWarning, match=message):
            probe.predict(given)
    with pytest.warns(StudyWarning, match='transfer "t".*activations of the model'):
        space.sweep(LABELS, transfer={"name": "t", "activations": other, "labels": LABELS}, **BARE)
    with warnings.catch_warnings():
        warnings.simplefilter("error", StudyWarning)
        probe.predict(burnprobe.extract(adapter_of(), chats(1), **MEAN))
        probe.predict(other, check=False)


def test_the_command_checks_unless_told_not_to(adapter, probe, command, tmp_path):
    probe.save(tmp_path / "probe.safetensors")
    burnprobe.extract(adapter, chats(), pool="last", layers=[1], out=tmp_path / "last")
    arguments = ["predict", "probe.safetensors", "--activations", "last/activations.safetensors", "--out", "scores.csv"]
    assert 'pool "last"; if that is meant, pass --no-check' in command(*arguments, code=2).stderr
    assert "40 rows" in command(*arguments, "--no-check").stdout


def directions(file):
    return {tensor.name: np.array(tensor.data) for tensor in gguf.GGUFReader(file).tensors}


def test_export_takes_one_pooling_and_leaves_out_the_normalised_layer(command, tmp_path):
    model, tokenizer = tiny_models.llama()
    model.config.num_hidden_layers = 3
    deeper = burnprobe.TransformersAdapter(tiny_models.seeded(type(model), model.config), tokenizer)
    texts, file = [chat[1]["content"] for chat in chats()], tmp_path / "out/directions.gguf"
    results = burnprobe.extract(deeper, texts, pool=["mean", "last"]).sweep(LABELS, out=tmp_path / "out", **BARE)
    assert "needs --pool" in command("export", "out", code=2).stderr
    done = command("export", "out", "--pool", "mean")
    assert '"mean/layer_3" was read after the model\'s final norm' in done.stderr and "after block 1" in done.stdout
    weights = results.probe(layer="mean/layer_2").direction[0]
    assert directions(file).keys() == {"direction.1"}
    assert np.allclose(directions(file)["direction.1"], weights / np.linalg.norm(weights), atol=1e-6)
    assert gguf.GGUFReader(file).fields["controlvector.model_hint"].contents() == "llama"
    assert "--no-check" in command("export", "out", "--layers", "last/layer_3", code=2).stderr
    command("export", "out", "--layers", "last/layer_3", "--no-check")
    assert directions(file).keys() == {"direction.2"}


def test_export_of_other_files_says_how_it_counts_blocks(layers, table, command, tmp_path):
    LatentSpace({"layer_4": layers["clear"]}).sweep(table.y, out=tmp_path / "out", **BARE)
    assert "pass --by-block" in command("export", "out").stdout
    assert directions(tmp_path / "out/directions.gguf").keys() == {"direction.3"}
    command("export", "out", "--by-block")
    assert directions(tmp_path / "out/directions.gguf").keys() == {"direction.4"}


def test_no_local_path_of_an_earlier_extraction_is_shared(command, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "stored/edited-1/extraction", tmp_path / "private-notes")
    with safe_open(folder / "activations.safetensors", "numpy") as file:
        metadata = file.metadata() | {"model": "/home/private-notes/tuned"}
    rows = next(iter(load_file(folder / "activations.safetensors").values()))
    save_file({"layer_2": rows}, folder / "activations.safetensors", metadata)
    (folder / "labels.txt").write_text("a\nb\n" * (len(rows) // 2))
    data = {"activations": folder / "activations.safetensors", "labels": folder / "labels.txt"}
    results = burnprobe.run({"data": data, "task": {"label": "y"}, "controls": False}, tmp_path / "out", backend="cpu")
    assert "private-notes" in " ".join(results.manifest["warnings"])

    # An earlier release wrote the path into its results too.
    manifest = results.manifest | {"extraction": metadata}
    (tmp_path / "out/run.json").write_text(json.dumps(manifest))
    burnprobe.load_probe(tmp_path / "out").save(tmp_path / "out/probe.safetensors")
    assert "if it is the model's last" in command("export", "out").stderr
    command("report", "out")
    for name in ("report.html", "probe.safetensors", "directions.gguf"):
        content = (tmp_path / "out" / name).read_bytes()
        assert b"tuned" in content and b"private-notes" not in content, name

"""A watch gives the scores that extraction and `predict_tokens` give, however the model generates, or it refuses."""

import numpy as np
import pandas as pd
import pytest
import tiny_models
import torch
from needles import BARE

import burnprobe
from burnprobe import InputError, StudyError, StudyWarning

TEMPLATE = (
    "{% for m in messages %} {{ m.role }}: {{ m.content }} ;{% endfor %}"
    "{% if add_generation_prompt %} assistant:{% endif %}"
)
PROMPT = torch.tensor([[0, 0, 1, 110, 105], [1, 102, 108, 115, 120]])
GREEDY = {"input_ids": PROMPT, "attention_mask": (PROMPT > 0).long(), "max_new_tokens": 6, "pad_token_id": 0}
LABELS = np.arange(40) % 2


def adapter_of(seed=0):
    model, tokenizer = tiny_models.llama(seed=seed)
    tokenizer.chat_template = TEMPLATE
    return burnprobe.TransformersAdapter(model, tokenizer)


def chat(*contents):
    return [{"role": ("user", "assistant")[place % 2], "content": content} for place, content in enumerate(contents)]


def fitted(adapter, probe="linear", **extraction):
    random = np.random.default_rng(0)
    texts = [" ".join([*random.choice(tiny_models.WORDS[6:], 4), "dog" if label else "cat"]) for label in LABELS]
    table = pd.DataFrame({"messages": [chat(text, text) for text in texts], "y": LABELS})
    space = burnprobe.extract(adapter, table, **{"unit": "token", "layers": [1]} | extraction)
    sequence = "sequence" if "sequence" in space.rows else None
    # Under a weak penalty the scores of prefixes round to 1, and would agree whatever was read.
    probe = {"l2": 10} if probe == "linear" else probe
    return space.sweep("y", sequence=sequence, probe=probe, monitor={}, **BARE).probe()


@pytest.fixture(scope="module")
def adapter():
    return adapter_of()


@pytest.fixture(scope="module")
def monitor(adapter):
    return fitted(adapter)


@pytest.fixture(autouse=True)
def no_hook_is_left(adapter):
    yield
    assert not {"generate", "_get_stopping_criteria"} & vars(adapter.model).keys()
    assert not any(module._forward_hooks or module._forward_pre_hooks for module in adapter.model.modules())


def offline(adapter, monitor, ids, chosen=slice(None)):
    """The scores of the `chosen` tokens of one sequence, from a pass over all of it."""
    states = {}
    located = adapter._at(monitor._description["extraction"].get("site", "residual"))
    batch = burnprobe.Batch(inputs={"input_ids": ids[None], "attention_mask": torch.ones_like(ids)[None]})
    with torch.no_grad():
        located.forward(batch, lambda layer, state: states.setdefault(layer, state))
    return monitor.predict_tokens([states[monitor.layer][0, chosen].numpy()]).score.to_numpy()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"attention_mask": None},
        {"use_cache": False},
        {"prefill_chunk_size": 2},
        {"cache_implementation": "static"},
        {"do_sample": True, "num_return_sequences": 2},
    ],
    ids=str,
)
def test_every_way_of_reading_gives_the_offline_scores(adapter, monitor, options):
    torch.manual_seed(0)
    with monitor.watch(adapter) as watch:
        output = adapter.model.generate(**GREEDY | options, min_new_tokens=6)
    torch.manual_seed(0)
    assert torch.equal(output, adapter.model.generate(**GREEDY | options, min_new_tokens=6))
    for row, scores, flagged in zip(output, watch.scores, watch.flagged, strict=True):
        expected = offline(adapter, monitor, row[int((row[:5] == 0).sum()) : -1])
        assert scores == pytest.approx(expected, abs=1e-4) and flagged == (expected > monitor.stream_threshold).any()


@pytest.mark.parametrize("site", ["mlp", "heads"])
def test_a_site_inside_a_block_is_watched(adapter, site):
    monitor = fitted(adapter, {"kind": "attention", "max_iterations": 5}, site=site)
    with monitor.watch(adapter) as watch:
        output = adapter.model.generate(**GREEDY)
    assert watch.scores[1] == pytest.approx(offline(adapter, monitor, output[1, :-1]), abs=1e-4)


def test_a_row_that_has_ended_is_read_no_further(adapter, monitor):
    whole = adapter.model.generate(**GREEDY)

    def ends_first(ids, *_):
        return torch.tensor([ids.shape[1] >= 6, False])

    for options in ({"eos_token_id": int(whole[0, 5])}, {"stopping_criteria": [ends_first]}):
        with monitor.watch(adapter) as watch:
            output = adapter.model.generate(**GREEDY, **options)
        assert output[0, 6:].eq(0).all() and output.shape[1] > 6
        assert watch.scores[0] == pytest.approx(offline(adapter, monitor, whole[0, 2:5]), abs=1e-4)


def test_each_row_stops_when_its_flag_goes_up(adapter):
    monitor = fitted(adapter, roles=["assistant"])
    with monitor.with_threshold(1.0).watch(adapter) as free:
        whole = adapter.model.generate(**GREEDY, stopping_criteria=[free])
    assert whole.shape == (2, 11) and not free.flagged.any()
    assert free.scores[1] == pytest.approx(offline(adapter, monitor, whole[1, :-1], slice(5, None)), abs=1e-4)
    peaks = [scores[:3].max() for scores in free.scores]
    threshold, stopped = np.mean(peaks), np.argmax(peaks)
    with monitor.with_threshold(threshold).watch(adapter) as watch, monitor.watch(adapter) as beside:
        output = adapter.model.generate(**GREEDY, stopping_criteria=[watch])
    read = (free.scores[stopped] > threshold).argmax() + 1
    assert len(watch.scores[stopped]) == len(beside.scores[stopped]) == read and watch.flagged[stopped]
    assert (
        torch.equal(output[stopped, : 6 + read], whole[stopped, : 6 + read]) and not output[stopped, 6 + read :].any()
    )
    assert len(watch.scores[1 - stopped]) > read


@pytest.mark.parametrize("roles", [["user"], ["assistant"]])
def test_the_roles_tokens_in_the_prompt_are_those_that_extraction_reads(adapter, roles):
    monitor = fitted(adapter, roles=roles)
    chats = [chat("the cat", "is near", "a dog"), chat("a mat", "the dog sat on a mat", "cats")]
    prompts = [adapter.tokenizer.apply_chat_template(each, add_generation_prompt=True)["input_ids"] for each in chats]
    ids = torch.tensor([[0] * (len(prompts[1]) - len(prompt)) + prompt for prompt in prompts])
    inputs = {"input_ids": ids, "attention_mask": (ids > 0).long(), "max_new_tokens": 3, "min_new_tokens": 3}
    with monitor.watch(adapter, chats=chats) as watch:
        adapter.model.generate(**inputs)
    expected = monitor.predict_tokens(burnprobe.extract(adapter, chats, unit="token", roles=roles, layers=[1]))
    for row, scores in expected.groupby("row").score:
        assert len(watch.scores[row]) == len(scores) + 2 * (roles == ["assistant"])
        assert watch.scores[row][: len(scores)] == pytest.approx(scores.to_numpy(), abs=1e-4)
    with pytest.raises(InputError, match="prompt 0 .* does not begin"), monitor.watch(adapter, chats=chats[::-1]):
        adapter.model.generate(**inputs)


def test_what_cannot_be_followed_is_refused_with_its_cause(adapter, monitor):
    model, lone = adapter.model, {"input_ids": PROMPT[1:], "max_new_tokens": 2}
    cache = model.generate(PROMPT[1:, :3], max_new_tokens=1, return_dict_in_generate=True)
    cache_key = next(key for key in cache if key != "sequences")
    for options, cause in [
        ({"num_beams": 2}, "beam search"),
        ({"prompt_lookup_num_tokens": 2}, "assisted"),
        ({"assistant_model": adapter_of(1).model}, "assisted"),
        ({"guidance_scale": 2.0}, "guidance_scale"),
        ({"inputs_embeds": torch.zeros(1, 5, tiny_models.WIDTH)}, "inputs_embeds"),
        ({cache_key: cache[cache_key]}, "in the cache already"),
    ]:
        with pytest.raises(StudyError, match=cause), monitor.watch(adapter):
            model.generate(**lone, **options)
    with pytest.raises(ZeroDivisionError), monitor.watch(adapter):
        model.generate(**lone, logits_processor=[lambda *_: 1 / 0])
    with pytest.raises(StudyError, match="within its `with` block"):
        model.generate(**lone, stopping_criteria=[monitor.watch(adapter)])
    with pytest.raises(StudyError, match="has seen no generation"):
        print(monitor.watch(adapter).flagged)


def test_a_monitor_that_does_not_suit_the_model_is_refused(adapter, monitor):
    for extraction, cause in [
        ({"roles": ["user"]}, "chats="),
        ({"unit": "text", "pool": "mean"}, "fitted on pooled texts"),
        ({"encoder": {"layer_1": torch.relu}}, "an encoder's features"),
    ]:
        with pytest.raises(burnprobe.Error, match=cause):
            fitted(adapter, **extraction).watch(adapter)
    with pytest.raises(StudyError, match="model that generates"):
        monitor.watch(burnprobe.TransformersAdapter(*tiny_models.bert()))
    with pytest.warns(StudyWarning, match="activations of the model"):
        monitor.watch(adapter_of(seed=1))


def test_marked_spans_give_a_monitor_of_single_tokens(adapter):
    table = pd.DataFrame({"text": ["the cat is near a dog dog", "a mat is on the cat"] * 60})
    table["wrong"] = [[[18, 21], [22, 25]], []] * 60
    tokens = burnprobe.extract(adapter, table, unit="token", mark="wrong", layers=[1])
    results = tokens.sweep("marked", groups="sequence", monitor={}, **BARE)
    row, monitor = results.table("monitor").set_index("dataset").loc["test"], results.probe()
    assert row.streamed_positives == row.positives > 0 and row.negatives > 7 * row.streamed_negatives > 0
    assert [row.streamed_recall, row.streamed_false_positive_rate] == [1, 0]
    benign = {"name": "benign", "activations": burnprobe.extract(adapter, ["a cat"] * 9, unit="token", layers=[1])}
    other = tokens.sweep("marked", groups="sequence", transfer=benign, monitor={"benign": "benign"}, **BARE).probe()
    assert other.stream_false_positive_rate == 0.1
    with monitor.watch(adapter) as watch:
        adapter.model.generate(**adapter.tokenizer(table.text[0], return_tensors="pt"), max_new_tokens=1)
    assert watch.scores[0] == pytest.approx(monitor.predict_proba(tokens)[tokens.rows.sequence == 0, 1], abs=1e-4)


def labelled_tokens(adapter, labels, seed):
    """Each token has its text's label. The first two say nothing of it, and many texts share them."""
    random, words = np.random.default_rng(seed), tiny_models.WORDS
    texts = [[*random.choice(words, 2), *random.choice(words[6:] if label else words[:8], 8)] for label in labels]
    table = pd.DataFrame({"text": map(" ".join, texts), "y": labels})
    return burnprobe.extract(adapter, table, unit="token", layers=[1])


def test_a_benign_set_keeps_the_openings_that_it_shares_with_training_texts(adapter):
    tokens, benign = labelled_tokens(adapter, np.arange(400) % 2, 0), labelled_tokens(adapter, np.zeros(400, int), 1)
    sets = [{"name": "benign", "activations": benign}, {"name": "again", "activations": tokens.take(slice(2200))}]
    results = tokens.sweep("y", transfer=sets, monitor={"benign": "benign", "false_positive_rate": 0.05}, **BARE)
    assert results.probe().predict(benign).flagged.mean() <= 0.05
    assert results.probe().predict_tokens(benign).groupby("row").flagged.any().mean() <= 0.05
    kept_benign, kept_again = (found["rows"] for found in results.manifest["inputs"]["transfers"])
    assert kept_benign == len(benign) and 0 < kept_again <= results.summary.n_test[0] and kept_again % 11 == 0


def test_replies_are_the_extracted_texts_whatever_table_has_the_labels(adapter):
    tokens, benign = labelled_tokens(adapter, np.arange(200) % 2, 0), labelled_tokens(adapter, np.zeros(19, int), 1)
    expected = tokens.sweep("y", monitor={}, **BARE).probe().stream_threshold
    assert (
        expected
        and tokens.sweep("y", table=tokens.rows[["y"]], monitor={}, **BARE).probe().stream_threshold == expected
    )
    for given in ({"activations": benign._stored.source}, {"activations": benign, "labels": benign.rows.y}):
        results = tokens.sweep("y", transfer={"name": "benign"} | given, monitor={"benign": "benign"}, **BARE)
        assert results.probe().stream_false_positive_rate == 0.05


def test_a_monitor_of_pooled_texts_scores_their_prefixes_and_flags_none(adapter):
    monitor = fitted(adapter, unit="text", pool="mean")
    tokens = burnprobe.extract(adapter, [chat("the cat", "a dog")], unit="token", layers=[1])
    with pytest.warns(StudyWarning, match="fitted on pooled texts"):
        assert list(monitor.predict_tokens(tokens)) == ["row", "token", "contribution", "score"]
    assert monitor.with_threshold(0.0).predict_tokens(tokens).flagged.all()

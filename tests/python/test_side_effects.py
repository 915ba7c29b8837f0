"""What `intervene` measures beside the behaviour, its erasers, and its passes from saved states."""

from collections import OrderedDict

import numpy as np
import pandas as pd
import pytest
import tiny_models
import torch
from planted import Planted, score
from sklearn.covariance import LedoitWolf

import burnprobe
from burnprobe import InputError, StudyError, TransformersAdapter, _engine
from burnprobe._intervention import reruns, saved_pass

TEXTS = [" ".join(np.random.default_rng(row).choice(tiny_models.WORDS, 3 + row % 5)) for row in range(60)]


def values(effects, query, edit="probe"):
    return effects.table.query(f"edit == '{edit}' and {query}").value.to_numpy()


def probed(built, layer="layer_1", **extraction):
    model = TransformersAdapter(*built)
    space = burnprobe.extract(model, TEXTS, **extraction)
    return model, space, space.linear_probe(["cat" in text for text in TEXTS], layer, controls=False)


def difference(output):
    return output.logits[:, 2] - output.logits[:, 3]


def test_an_oblique_eraser_has_controls_of_its_own_length():
    random = np.random.default_rng(0)
    labels = np.arange(400) % 2
    items = (random.normal(size=(400, 24)) + np.outer(labels, np.eye(24)[0])) @ np.diag([5, *[1] * 23])
    items[:, 1] += items[:, 0]
    model = burnprobe.ModuleAdapter(torch.nn.Sequential(torch.nn.Identity()), ["0"])
    probe = burnprobe.extract(model, items).linear_probe(labels, erasure={"methods": "leace", "repeats": 1})
    steps = probe.results.erase(items)["0"] - items

    def moved(name, measure):
        behaviour = lambda output: measure(output.logits - torch.tensor(items[output.rows]))  # noqa: E731
        effects = burnprobe.intervene(model, items, probe, behaviour=behaviour, name=name, doses=[1], erasers=["leace"])
        query = "method == 'leace' and measure == 'absolute_change'"
        return [values(effects, query, edit) for edit in ("probe", "random", "covariance")]

    lengths = np.concatenate(moved("length", lambda step: step.norm(dim=1)))
    assert lengths == pytest.approx(np.full(39, np.linalg.norm(steps, axis=1).mean()), rel=1e-4)
    erased, uniform, by_covariance = moved("first", lambda step: step[:, 0])
    assert erased == pytest.approx([np.abs(steps[:, 0]).mean()], rel=1e-4)
    assert by_covariance.mean() > 2 * uniform.mean()
    page = (probe.results.folder / "report.html").read_text()
    assert "Erasing: size of the change, by leace" in page and "Drawn by covariance" in page


@pytest.mark.parametrize(("rows", "width"), [(300, 6), (60, 90)])
def test_the_manifold_is_that_of_ledoit_and_wolf(rows, width):
    random = np.random.default_rng(0)
    natural = (random.normal(size=(rows, width)) + random.normal(size=(rows, 1))).astype("f4")
    natural *= random.uniform(1, 5, width).astype("f4")
    folds, edited = np.arange(rows) % 5, natural * random.uniform(1, 2, (rows, 1)).astype("f4")
    squares = np.zeros((2, rows))
    for is_held_out in folds == np.arange(5)[:, None]:
        scale = natural[~is_held_out].std(0)
        cloud = LedoitWolf().fit(natural[~is_held_out] / scale)
        squares[:, is_held_out] = [cloud.mahalanobis(each[is_held_out] / scale) for each in (natural, edited)]
    expected = squares[1] > np.quantile(squares[0], 0.99, method="inverted_cdf")
    assert _engine.Manifold("h", natural, folds.tolist()).is_beyond(edited) == expected.tolist()
    assert 0.2 < expected.mean() < 0.8


def test_the_scale_the_divergence_and_the_jacobian_equal_those_by_hand():
    network, tokenizer = tiny_models.gpt2()
    model, space, probe = probed((network, tokenizer))
    effects = burnprobe.intervene(model, TEXTS, probe, behaviour=difference, doses=[3], controls=1)
    unit = torch.tensor(probe.direction[0] / np.linalg.norm(probe.direction), dtype=torch.float32)

    def logits(text, step):
        def at_last(_module, _args, output):
            return torch.cat([output[:, :-1], output[:, -1:] + step], 1)

        with network.transformer.h[0].register_forward_hook(at_last):
            return network(**tokenizer(text, return_tensors="pt")).logits[0, -1]

    step = 3 * (space[1] @ unit.numpy()).std() * unit
    natural, edited = (torch.stack([logits(text, each) for text in TEXTS]).detach() for each in (0, step))
    behaviour = (natural[:, 2] - natural[:, 3]).numpy()
    kl = torch.nn.functional.kl_div(edited.log_softmax(1), natural.softmax(1), reduction="batchmean")
    assert values(effects, "measure == 'behaviour'") == pytest.approx([behaviour.mean()], rel=1e-4)
    assert values(effects, "measure == 'spread'") == pytest.approx([abs(behaviour - behaviour.mean()).mean()], 1e-4)
    assert values(effects, "test == 'steer' and measure == 'kl'") == pytest.approx([kl.item()], rel=1e-3)
    shares = []
    for text in TEXTS:
        with torch.no_grad():
            columns = [logits(text, 0.01 * axis) - logits(text, -0.01 * axis) for axis in torch.eye(tiny_models.WIDTH)]
        jacobian = torch.stack(columns, 1)
        shares.append((jacobian @ unit).square().sum() / jacobian.square().sum())
    # Sixteen vectors for each of 60 texts leave a standard error of about 5%.
    assert values(effects, "test == 'jacobian'") == pytest.approx([np.mean(shares)], rel=0.15)


def test_an_edit_that_harms_a_kept_property_is_not_selective():
    planted = Planted([3.0])
    apart = {"sign": planted.items[:, 5] > 5, "size": planted.items[:, 6]}
    effects = planted.intervene(keep=apart, name="apart", doses=[-1, 1])
    for column in apart:
        scores = values(effects, f"measure == 'keep:{column}'")
        assert len(scores) == 6 and scores.min() > 0.75
    assert effects.audit.mark[6] == "supported"
    effects = planted.intervene(keep={"<same>": planted.labels}, name="entangled")
    assert effects.audit.mark[6] == "not supported" and "the score of “<same>”" in effects.audit.figure[6]
    assert "harms &lt;same&gt;" in (planted.probe.results.folder / "report.html").read_text()


def test_no_selective_effect_is_claimed_of_an_edit_that_wrecks_the_model():
    network, tokenizer = tiny_models.gpt2()
    network.transformer.ln_f.weight.data *= 50
    model, _, probe = probed((network, tokenizer))
    effects = burnprobe.intervene(model, TEXTS, probe, behaviour=difference, doses=[-1.5, 1.5], controls=1)
    assert "wrecks the model: its predictions diverge" in effects.audit.figure[6]
    effects = Planted([3.0]).intervene(doses=[-9, 9])
    assert effects.audit.mark[6] == "not tested" and "100.0% of the rows leave the manifold" in effects.audit.figure[6]
    page = (effects.results.folder / "report.html").read_text()
    assert page.count(">wrecks the model<") == 2 and "The model uses" not in page


@pytest.mark.parametrize(
    ("arguments", "error", "phrase"),
    [
        ({"erasers": ["leace"]}, burnprobe.FolderError, "has no erasers"),
        ({"erasers": [3]}, StudyError, "erasers: expected"),
        ({"keep": ["other"]}, InputError, "keep: the texts have no column named 'other'"),
        ({"keep": {"other": [1] * 800}}, InputError, "varies in too few"),
        ({"keep": {"other": [None, "a"] * 400}}, InputError, "has no value for 60"),
    ],
)
def test_bad_erasers_and_columns_are_refused(arguments, error, phrase):
    with pytest.raises(error, match=phrase):
        Planted([3.0]).intervene(**arguments)


@pytest.mark.parametrize(
    ("built", "layer", "extraction"),
    [
        (tiny_models.gpt2, "layer_1", {}),
        (tiny_models.llama, "neurons_2", {"site": "neurons"}),
        (lambda: tiny_models.bert(tiny_models.transformers.BertForSequenceClassification), "layer_1", {"pool": "mean"}),
    ],
)
def test_saved_states_give_what_whole_passes_give(built, layer, extraction, monkeypatch):
    model, _, probe = probed(built(), layer, **extraction)
    first = next(module for name, module in model.model.named_modules() if name.endswith(("c_attn", "q_proj", "query")))
    calls = []
    first.register_forward_hook(lambda *_: calls.append(1))
    monkeypatch.setattr(first, "forward", first.forward)

    def run():
        calls.clear()
        return burnprobe.intervene(model, TEXTS[:12], probe, behaviour=score, controls=4).table, len(calls)

    table, spared = run()
    assert [module for module in model.model.modules() if "forward" in vars(module)] == [first]
    monkeypatch.setattr(reruns, "_agree", lambda *_: False)
    expected, whole = run()
    pd.testing.assert_frame_equal(table.query("test != 'restore'"), expected.query("test != 'restore'"), atol=1e-4)
    assert whole - spared >= 35


def test_another_model_than_the_probes_is_named_unless_the_check_is_off(recwarn):
    _, _, probe = probed(tiny_models.gpt2())
    other = TransformersAdapter(*tiny_models.gpt2(seed=1))
    for check in (False, True):
        burnprobe.intervene(other, TEXTS[:4], probe, behaviour=score, doses=[1], controls=1, check=check)
        assert any("the probe was fitted on the model" in str(each.message) for each in recwarn) == check


def test_a_linear_layer_works_only_on_the_tokens_that_changed():
    layer, states, given = torch.nn.Linear(4, 3), torch.randn(2, 5, 4), []
    layer.forward = lambda rows: given.append(rows.shape) or torch.nn.Linear.forward(layer, rows)
    saved = saved_pass.SavedPass(layer)
    saved.note_visit(True)
    with torch.no_grad():
        with saved.recording():
            layer(states)
        states[1, 3] += 1
        with saved.replaying(by_token=True):
            found = layer(states)
    assert given[-1] == (1, 4) and torch.allclose(found, layer(states), atol=1e-6)


def test_no_pass_from_saved_states_works_on_the_padding():
    network, tokenizer = tiny_models.gpt2()
    model, _, probe = probed((network, tokenizer), pool="mean")
    linear, tokens = network.transformer.h[1].mlp.c_fc, []
    forward = linear.forward
    linear.forward = lambda rows: tokens.append(rows.shape[:-1].numel()) or forward(rows)
    burnprobe.intervene(model, TEXTS[:10], probe, behaviour=difference, controls=4)
    assert np.median(tokens) == model.encode(TEXTS[:10]).mask.sum() < max(tokens)


class Handing(torch.nn.Module):
    """Its first part leaves a value for a later one beside its output, which a pass from saved states would miss."""

    def __init__(self):
        super().__init__()
        self.h, self.notes = torch.nn.Identity(), []
        self.first = torch.nn.Sequential(OrderedDict(noting=torch.nn.Identity()))
        self.first.noting.register_forward_hook(lambda *_: self.notes.append(3.0))

    def forward(self, items):
        return self.h(self.first(items))[:, :1] * (self.notes.pop() if self.notes else 1.0)


def test_a_model_that_keeps_state_gets_whole_passes():
    planted = Planted([3.0])
    expected = values(planted.intervene(), "measure == 'slope'")
    planted.model = burnprobe.ModuleAdapter(Handing(), ["h"])
    assert values(planted.intervene(), "measure == 'slope'") == pytest.approx(expected)

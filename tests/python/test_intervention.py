"""Edits to models whose answers are known in closed form, and to tiny transformers."""

import numpy as np
import pytest
import tiny_models
import torch
from planted import Planted, score

import burnprobe
from burnprobe import InputError, StudyError

SUPPORTED, NOT_SUPPORTED, NOT_TESTED = "supported", "not supported", "not tested"


@pytest.fixture
def used():
    return Planted([3.0, 0.5])


def figure(effects, test, measure, edit="probe"):
    rows = effects.table.query("test == @test and measure == @measure and edit == @edit")
    return rows.iloc[0] if len(rows) == 1 else rows


def marks(effects):
    return effects.audit.mark.tolist()


def test_effects_equal_their_closed_forms(used):
    twins = used.items + np.eye(32)[0]
    effects = used.intervene(doses=[-1, 0.5, 3], counterfactuals=twins, controls=400)
    unit = used.probe.direction[0] / np.linalg.norm(used.probe.direction)
    mean, gain = used.probe.results.tensors("weights")["h.mean"], used.weights @ unit
    along = (used.items[used.held_out] - mean) @ unit
    for test, measure, expected in [
        ("gradient", "share", gain**2 / np.sum(used.weights**2)),
        ("steer", "slope", gain * along.std()),
        ("erase", "aligned_change", gain * np.abs(along).mean()),
        ("restore", "absolute_change", 0),
        ("counterfactual", "aligned_change", gain * unit[0]),
    ]:
        assert figure(effects, test, measure).value == pytest.approx(expected, rel=1e-5, abs=1e-9), test
    assert np.allclose(effects.dose_response.change, gain * along.std() * np.array([-1, 0, 0.5, 3]), rtol=1e-5)
    assert effects.table.n[0] == used.held_out.sum() == 120

    # A random unit vector has 1 / width of any gradient, and its steps are as long as the probe's.
    shares, slopes = (
        figure(effects, *key, "random").value.to_numpy() for key in [("gradient", "share"), ("steer", "slope")]
    )
    assert len(set(shares)) == 400 and abs(32 * shares.mean() - 1) < 3 * np.sqrt(2 / 400)
    assert np.allclose(slopes**2, shares * np.sum(used.weights**2) * along.var(), rtol=1e-4)
    assert figure(effects, "steer", "slope", "lead").value == pytest.approx(gain * along.std() - np.abs(slopes).max())


def test_intervals_are_over_groups(used):
    """Against Student's interval of the 15 groups' means, for a behaviour whose size differs between groups."""
    scale = torch.tensor(np.random.default_rng(1).uniform(0, 2, 100)[used.groups])
    found = figure(used.intervene(behaviour=lambda output: score(output) * scale[output.rows]), "steer", "slope")
    of_groups = scale[used.held_out][::8].numpy()
    margin = 2.145 * of_groups.std(ddof=1) / np.sqrt(15)
    expected = (of_groups.mean() + np.array([-margin, margin])) * found.value / of_groups.mean()
    assert [found.low, found.high] == pytest.approx(expected, abs=0.01 * np.ptp(expected))


def test_a_used_subspace_passes_all_seven_steps(used):
    assert "model uses" not in used.probe.results.report().read_text()
    effects = used.intervene()
    assert marks(effects) == [SUPPORTED] * 7
    assert "restor" not in "".join(effects.audit.figure + effects.audit.rule).lower()
    page = (used.probe.results.folder / "report.html").read_text()
    assert "The model uses this subspace for “score”" in page and "Dose response in h" in page


def test_a_decodable_but_unused_subspace_does_not():
    unused = Planted([0.0, *[1.0, -1.0] * 15])
    found = marks(unused.intervene())
    assert found[:3] == [SUPPORTED] * 3 and found[3] == found[5] == NOT_SUPPORTED
    assert "model uses" not in unused.probe.results.report().read_text()


@pytest.mark.parametrize(
    ("arguments", "changed"),
    [
        ({"prediction": "decrease"}, {7: NOT_SUPPORTED}),
        ({"prediction": "decrease", "towards": 0}, {}),
        ({"prediction": None}, {7: NOT_TESTED}),
        ({"groups": None}, {7: NOT_TESTED}),
        ({"controls": 5}, {4: NOT_TESTED, 6: NOT_TESTED}),
        ({"towards": torch.tensor(1.0), "doses": np.arange(-0.3, 0.31, 0.1)}, {}),
        ({"doses": [-1e4, 1e4]}, {5: NOT_TESTED, 6: NOT_TESTED}),
        ({"doses": [1]}, {5: NOT_TESTED}),
        ({"behaviour": lambda output: score(output).numpy()}, {4: NOT_TESTED}),
        ({"groups": np.arange(800) % 9 + 1000}, dict.fromkeys(range(4, 8), NOT_TESTED)),
    ],
)
def test_each_step_needs_its_evidence(used, arguments, changed):
    assert marks(used.intervene(**arguments)) == [changed.get(step, SUPPORTED) for step in range(1, 8)]


def test_a_bare_lead_over_random_edits_is_not_enough():
    effects = Planted([3.0, *[1.0, -1.0] * 15]).intervene()
    slope, lead = (figure(effects, "steer", "slope", edit).value for edit in ("probe", "lead"))
    assert 0 < lead < slope / 2 and marks(effects)[5] == NOT_SUPPORTED


def test_restoring_fails_in_a_model_that_does_not_repeat_itself(used):
    noise = torch.Generator().manual_seed(0)
    used.module.head.register_forward_hook(lambda _, __, out: out + torch.randn(out.shape, generator=noise))
    assert marks(used.intervene())[4:6] == [SUPPORTED, NOT_SUPPORTED]


@pytest.mark.parametrize("first", [{"prediction": "decrease"}, {"prediction": None, "groups": None}, {"towards": 0}])
def test_a_prediction_made_after_looking_does_not_count(used, first):
    used.intervene(**first)
    for _ in range(2):
        with pytest.warns(burnprobe.StudyWarning, match="before this prediction"):
            assert marks(used.intervene())[6] == NOT_TESTED


def test_groups_are_matched_however_their_type_spells_them():
    planted = Planted([3.0], groups=(np.arange(800) // 8 / 10 + 0.01).astype("f4"))
    assert planted.intervene().table[["n", "n_known_groups"]].iloc[0].tolist() == [120, 15]
    with pytest.warns(burnprobe.StudyWarning, match="the study has none of these groups"):
        planted.intervene(groups=np.arange(800) // 8)


def test_half_precision_does_not_keep_a_part_from_being_restored(used):
    used.module.bfloat16()
    assert marks(used.intervene()) == [SUPPORTED] * 7


def test_a_value_in_small_units_keeps_its_dimension(used):
    values = used.items[:, 1:3] * [1e8, 1]
    probe = burnprobe.LatentSpace(used.items).linear_probe(values, target="values")
    assert np.abs(probe.decompose(used.items - used.items.mean(0))[1][:, 1:3]).max() < 0.01


def test_interventions_stay_for_as_long_as_their_probe_does(tmp_path):
    planted = Planted([3.0], tmp_path)
    first = planted.intervene(name="=first").table
    planted.intervene(behaviour=lambda output: score(output))
    planted.intervene(behaviour=lambda output: -score(output))
    for changes in [{}, {"directions": {"resamples": 3}, "overwrite": True}]:
        table = Planted([3.0], tmp_path, **changes).probe.results.table("interventions")
        assert table[: len(first)].equals(first) and table.behaviour.nunique() == 3
    assert ",'=first," in (tmp_path / "interventions.csv").read_text()

    unread, before = planted.probe.results.probe(), planted.probe.predict(planted.items)
    other = Planted([3.0], tmp_path, groups=np.arange(800) // 4, overwrite=True)
    assert other.probe.summary["id"] == first.id[0] and not (tmp_path / "interventions.csv").exists()
    for stale in (planted.intervene, lambda: unread.predict(planted.items)):
        with pytest.raises(burnprobe.FolderError, match="another study has replaced"):
            stale()
    # A probe that has read its weights keeps them.
    assert planted.probe.predict(planted.items).equals(before) and not other.probe.predict(planted.items).equals(before)


def test_results_remember_how_their_rows_were_pooled(tmp_path):
    model, texts = burnprobe.TransformersAdapter(*tiny_models.gpt2()), [["the", word] for word in tiny_models.WORDS * 3]
    burnprobe.extract(model, texts, pool="mean", unit="word").sweep("position", out=tmp_path)
    for arguments, phrase in [({}, "rows are words"), ({"words": [0] * 36, "pool": "last"}, "pooled by 'mean'")]:
        with pytest.raises(StudyError, match=phrase):
            burnprobe.intervene(model, texts, burnprobe.load(tmp_path).probe(), behaviour=score, **arguments)


def test_a_users_own_file_is_not_replaced(used):
    (file := used.probe.results.folder / "interventions.csv").write_text("mine")
    with pytest.raises(burnprobe.FolderError, match="did not write"):
        used.intervene()
    assert file.read_text() == "mine" and used.probe.results.report().exists()


@pytest.mark.parametrize(
    ("pool", "words"), [("last", None), ("first", None), ("mean", None), ("max", None), ("mean", 1), ("last", -1)]
)
def test_a_dose_moves_the_row_that_extraction_reads(pool, words):
    """The behaviour is that row of the last layer, taken from the model's own output by hand."""
    network, tokenizer = tiny_models.gpt2(tiny_models.transformers.GPT2Model)
    model, random = burnprobe.TransformersAdapter(network, tokenizer), np.random.default_rng(0)
    texts = [list(random.choice([*tiny_models.WORDS, "zebra"], random.integers(2, 6))) for _ in range(60)]
    space = burnprobe.extract(model, texts, pool=pool, unit="text" if words is None else "word")
    probe = space.linear_probe(random.integers(0, 3, len(space.rows)), "layer_2", controls={"permutations": 0})
    unit = probe.direction[1] - probe.direction.mean(0)
    unit = torch.tensor(unit / np.linalg.norm(unit), dtype=torch.float32)
    reduce = {"last": lambda h: h[-1], "first": lambda h: h[0], "mean": lambda h: h.mean(0), "max": lambda h: h.amax(0)}

    def own_row(state, text):
        at = len(text) if words is None else words % len(text) + 1
        start, end = (len(tokenizer(" ".join(text[:count])).input_ids) for count in (at - 1, at))
        return reduce[pool](state[0 if words is None else start : end])

    def read(output):
        states = zip(output.raw.last_hidden_state, output.rows, strict=True)
        values = torch.stack([own_row(state, texts[row]) for state, row in states]) @ unit
        natural.extend(values.tolist()[: 60 - len(natural)])
        return values

    natural, places = [], None if words is None else [words] * 60
    effects = burnprobe.intervene(
        model, texts, probe, behaviour=read, towards=1, controls=1, words=places, batch_size=25
    )
    assert figure(effects, "steer", "slope").value == pytest.approx(np.std(natural), rel=1e-3)
    assert figure(effects, "gradient", "share").value == pytest.approx(1, rel=1e-3)
    assert all(weight.grad is None for weight in network.parameters())


@pytest.mark.parametrize(
    ("arguments", "error", "phrase"),
    [
        ({"doses": [0]}, StudyError, "doses"),
        ({"doses": [1, float("nan")]}, StudyError, "doses"),
        ({"prediction": "up"}, StudyError, "prediction"),
        ({"towards": "2"}, StudyError, "no class or column named '2'"),
        ({"groups": [1, 2]}, InputError, "groups has 2 items, but there are 800"),
        ({"groups": [None] * 800}, InputError, "text 0"),
        ({"behaviour": lambda output: output.logits.sum()}, StudyError, "a number for each of 32 texts"),
        ({"behaviour": lambda output: score(output) / 0}, InputError, "NaN or infinite"),
    ],
)
def test_bad_arguments_are_refused(used, arguments, error, phrase):
    with pytest.raises(error, match=phrase):
        used.intervene(**arguments)


def test_texts_that_the_probe_has_seen_are_no_test(used):
    with pytest.raises(InputError, match="0 of 800 texts"):
        used.intervene(groups=[used.groups[~used.held_out][0]] * 800)


def test_tcav_is_the_share_of_texts_whose_behaviour_rises(used):
    signs = torch.tensor(np.where(np.arange(len(used.items)) % 4 == 0, -1.0, 1.0))
    tcav = used.intervene(behaviour=lambda output: score(output) * signs[output.rows]).tcav
    assert tcav.value["probe"] == 0.75 and tcav.low["probe"] < 0.75 < tcav.high["probe"]
    # The gradient is one vector or its opposite, so any other direction agrees with all of them or with none.
    assert sorted(set(tcav.value["permuted"])) == [0.25, 0.75] and len(tcav) == 20

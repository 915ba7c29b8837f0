"""Edits of arrays, of extractions and of every pass, and what later layers rebuild."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import tiny_models
import torch
import transformers

import burnprobe
from burnprobe import Edit, FolderError, InputError, LatentSpace, StudyError, StudyWarning, TransformersAdapter

QUICK = {"controls": False, "output": {"report": False}}
LEACE = {"erasure": {"methods": ["leace"], "repeats": 1}} | QUICK
VECTOR = np.linspace(-1, 1, tiny_models.WIDTH, dtype="f4")


def sentences(count):
    random = np.random.default_rng(0)
    return [" ".join(random.choice([*tiny_models.WORDS, "zebra"], random.integers(2, 7))) for _ in range(count)]


def hooks(model):
    return sum(len(module._forward_hooks) + len(module._forward_pre_hooks) for module in model.modules())


@pytest.mark.parametrize(
    ("label", "towards", "options"),
    [
        ("y", None, {}),
        ("y", "no", {"probe": "mean-difference"}),
        ("tag", "007", {}),
        ("tag", "NA", {"probe": {"kind": "low-rank", "rank": 2}}),
        ("size", None, {"target": "values"}),
    ],
)
def test_a_dose_is_in_deviations_of_the_training_rows(layers, table, tmp_path, label, towards, options):
    rows, split = layers["clear"] * np.arange(1, 13, dtype="f4"), np.repeat(["train", "val", "test"], [400, 100, 100])
    rows[400:] *= 2
    probe = LatentSpace(rows).linear_probe(
        table[label] if label != "size" else 7 * table[label], split=split, **options
    )
    weights = probe.direction
    direction = weights[0] if len(weights) == 1 else weights[list(probe.classes).index(towards)] - weights.mean(0)
    unit = (-1 if towards == "no" else 1) * direction / np.linalg.norm(direction)
    probe.save(tmp_path / "probe.safetensors")
    for each in (probe, burnprobe.load_probe(tmp_path / "probe.safetensors")):
        step = each.steering(-1.5, towards=towards)(np.zeros(12))
        assert step == pytest.approx(-1.5 * (rows[:400] @ unit).std() * unit, rel=1e-3, abs=1e-6)
    step = probe.steering(1, towards=towards, activations=rows[400:])(np.zeros(12))
    assert step == pytest.approx((rows[400:] @ unit).std() * unit, rel=1e-3, abs=1e-6)


def test_a_probe_of_a_release_asks_for_the_unit_of_a_dose():
    stored = Path(__file__).parents[1] / "stored/edited-1"
    probe, space = burnprobe.load(stored / "results").probe(), LatentSpace.open(stored / "extraction")
    with pytest.raises(StudyError, match="activations: this probe does not know"):
        probe.steering(1)
    moved = probe.decision_function(space.edit(probe.steering(1, activations=space)))
    assert np.allclose(moved - probe.decision_function(space), probe.decision_function(space).std(), rtol=1e-3)
    assert np.ptp(probe.decision_function(space.edit(probe.eraser()))) < 1e-3


def test_one_edit_serves_arrays_tensors_and_spaces(layers, table):
    space = LatentSpace(layers)
    results = space.sweep(table.y, **LEACE)
    eraser, shift = results.eraser(), np.arange(12.0)
    edit = pickle.loads(pickle.dumps(eraser + Edit.add(["clear", "noise"], shift)))
    assert edit.layers == ["clear", "noise"] and b"burnprobe._" not in pickle.dumps(edit)
    expected = results.erase(space)["clear"] + shift
    assert np.allclose(space.edit(edit)["clear"], expected, atol=1e-4)
    assert np.allclose(space.edit([eraser, Edit.add("clear", shift)])["clear"], expected, atol=1e-4)
    assert np.array_equal(space.edit(eraser)["noise"], layers["noise"])
    assert np.allclose(edit(layers["clear"].reshape(2, -1, 12), "clear").reshape(-1, 12), expected, atol=1e-4)
    edited = edit(torch.tensor(layers["clear"], dtype=torch.bfloat16, requires_grad=True), "clear")
    assert edited.dtype == torch.bfloat16 and np.allclose(edited.detach().float(), expected, rtol=0.01, atol=1e-3)
    assert edited.requires_grad


@pytest.mark.parametrize(
    ("make", "error", "phrase"),
    [
        (lambda space, y: space.edit(Edit.add("claer", np.ones(12))), StudyError, "no layer named 'claer'; did you"),
        (lambda space, y: space.edit(Edit.add("clear", np.ones(5))), InputError, r"5 wide.*\[600, 12\]"),
        (lambda space, y: space.edit(np.ones(12)), StudyError, "expected an Edit"),
        (lambda space, y: Edit.add(["a", "b"], [1.0])([2.0]), StudyError, "name the one of a, b"),
        (lambda space, y: Edit.add("clear", np.ones((2, 12))), InputError, "one number for each feature"),
        (lambda space, y: Edit.add("clear", [np.nan]), InputError, "NaN"),
        (lambda space, y: space.linear_probe(y, probe="mlp", **QUICK).steering(1), FolderError, "has no direction"),
        (lambda space, y: space.sweep(y, **QUICK).eraser(), FolderError, "has no erasers"),
        (lambda space, y: space.sweep(y, **LEACE).eraser(method="inlp"), StudyError, "no eraser named 'inlp'"),
    ],
)
def test_a_wrong_edit_is_named(layers, table, make, error, phrase):
    with pytest.raises(error, match=phrase):
        make(LatentSpace(layers), table.y)


@pytest.mark.parametrize(
    "options",
    [{"pool": "last"}, {"pool": "mean"}, {"pool": "max"}, {"pool": -2}, {"unit": "word"}, {"unit": "token"}],
    ids=str,
)
def test_an_extraction_under_an_edit_has_the_edited_rows(options):
    model, texts = TransformersAdapter(*tiny_models.gpt2()), sentences(60)
    space = burnprobe.extract(model, texts, **options)
    edit = space.linear_probe(np.arange(len(space)) % 2, 1, **QUICK).eraser() + Edit.add(1, VECTOR)
    edited = burnprobe.extract(model, texts, edit=edit, unit=options.get("unit"))
    assert np.allclose(edited[1], edit(space[1]), atol=1e-4) and np.array_equal(edited[0], space[0])
    assert not np.allclose(edited[2], space[2], atol=0.01)


def test_an_extraction_edits_only_the_pooled_token_even_at_another_site():
    network, tokenizer = tiny_models.gpt2()
    texts = sentences(9)
    edited = burnprobe.extract(TransformersAdapter(network, tokenizer), texts, edit=Edit.add("mlp_1", VECTOR))

    def at_last(_module, _args, output):
        return torch.cat([output[:, :-1], output[:, -1:] + torch.tensor(VECTOR)], 1)

    assert hooks(network) == 0
    network.transformer.h[0].mlp.register_forward_hook(at_last)
    states = [network.transformer(**tokenizer(text, return_tensors="pt"))[0][0, -1].detach() for text in texts]
    assert np.allclose(edited[2], torch.stack(states), atol=1e-4)


def test_the_mlp_is_read_under_an_edit_of_the_stream():
    network, tokenizer = tiny_models.gpt2()
    model, texts, edit = TransformersAdapter(network, tokenizer), sentences(9), Edit.add(1, VECTOR)
    with network.transformer.h[1].register_forward_pre_hook(
        lambda _, args: (args[0] + torch.tensor(VECTOR), *args[1:])
    ):
        by_hand = burnprobe.ModuleAdapter(network, ["transformer.h.1.mlp"], encode=model.encode)
        expected = burnprobe.extract(by_hand, texts, pool="mean")[-1]
    assert np.allclose(burnprobe.extract(model, texts, edit=edit, site="mlp", pool="mean")[2], expected, atol=1e-4)
    with burnprobe.editing(model, edit), burnprobe.editing(model, Edit.add("mlp_2", VECTOR)):
        assert np.allclose(burnprobe.extract(model, texts, site="mlp", pool="mean")[2], expected + VECTOR, atol=1e-4)


def test_an_edit_has_the_pooling_that_its_study_gave_the_tokens():
    model, texts = TransformersAdapter(*tiny_models.gpt2()), sentences(60)
    tokens, means = burnprobe.extract(model, texts, unit="token"), burnprobe.extract(model, texts, pool="mean")[1]
    probe = tokens.linear_probe(tokens.rows.sequence % 2, 1, sequence="sequence", **LEACE)
    for edit in (probe.results.eraser(), probe.eraser(), probe.steering(1)):
        assert np.allclose(burnprobe.extract(model, texts, edit=edit)[1], edit(means), atol=1e-4)


@pytest.mark.parametrize("layer", ["layer_1", "mlp_2", "head_1_1"])
def test_editing_is_a_hook_on_every_pass(layer):
    network, tokenizer = tiny_models.llama()
    ids, blocks, vector = torch.tensor([[1, 9, 8, 7], [1, 5, 6, 7]]), network.model.layers, torch.tensor(VECTOR)

    def results():
        return network(ids).logits, network.model(ids)[0], network.generate(ids, max_new_tokens=4, do_sample=False)

    if layer == "head_1_1":
        vector[:8] = 0
        hook = blocks[0].self_attn.o_proj.register_forward_pre_hook(lambda _, args: args[0] + vector)
    else:
        hook = (blocks[0] if layer == "layer_1" else blocks[1].mlp).register_forward_hook(
            lambda *call: call[2] + vector
        )
    with hook:
        expected = results()
    plain, earlier = results(), hooks(network)
    with burnprobe.editing(TransformersAdapter(network, tokenizer), Edit.add(layer, vector[8 * ("head" in layer) :])):
        torch.testing.assert_close(results(), expected)
    assert hooks(network) == earlier and not torch.allclose(plain[0], expected[0])


def test_editing_tells_apart_the_layers_that_share_their_weights():
    _, tokenizer = tiny_models.bert()
    config = transformers.AlbertConfig(vocab_size=len(tokenizer), embedding_size=8, **tiny_models.SIZES)
    model, texts = TransformersAdapter(tiny_models.seeded(transformers.AlbertModel, config), tokenizer), sentences(5)
    plain = burnprobe.extract(model, texts, batch_size=2)
    with burnprobe.editing(model, Edit.add(2, VECTOR)):
        edited = burnprobe.extract(model, texts, batch_size=2)
    assert np.array_equal(edited[1], plain[1]) and np.allclose(edited[2], plain[2] + VECTOR, atol=1e-5)


@pytest.mark.parametrize("built", [tiny_models.gpt2, tiny_models.vit])
def test_no_hook_outlasts_a_fault(built):
    model = TransformersAdapter(*built())
    items = sentences(3) if built is tiny_models.gpt2 else torch.zeros(3, 3, 16, 16)
    for edit, phrase in [(Edit.add(9, VECTOR), "no layer named 'layer_9'"), (Edit.add(1, [1.0]), "1 wide.*16 wide")]:
        with pytest.raises(StudyError, match=phrase), burnprobe.editing(model, Edit.add(0, VECTOR) + edit):
            pytest.fail("the block was entered")
        with pytest.raises(StudyError, match=phrase):
            burnprobe.extract(model, items, edit=edit, layers=[0])
    with pytest.raises(KeyboardInterrupt), burnprobe.editing(model, Edit.add(1, VECTOR)):
        raise KeyboardInterrupt
    assert hooks(model.model) == 0


class Rebuild(torch.nn.Module):
    """It makes the label again from two features that hold it only as their product, where a third is above 0."""

    def forward(self, rows):
        return torch.cat([rows[:, :1], rows[:, 1:2] * rows[:, 2:3] * (rows[:, 3:4] > 0), rows[:, 3:]], 1)


def planted(seed, rows=1000):
    items = torch.randn(rows, 6, generator=torch.Generator().manual_seed(seed))
    items[:, 1:3] = items[:, 1:3].sign()
    labels = items[:, 1] * items[:, 2]
    items[:, 0] = 0.3 * items[:, 0] + 1.5 * labels
    return items, labels.numpy()


@pytest.fixture(scope="module")
def rebuilding():
    network = torch.nn.Sequential(torch.nn.Identity(), torch.nn.Identity(), Rebuild())
    return burnprobe.ModuleAdapter(network, ["0", "1", "2"])


@pytest.mark.parametrize("target", ["classes", "values"])
def test_half_of_a_property_is_seen_to_be_rebuilt(rebuilding, target):
    items, labels = planted(0)
    edit = burnprobe.extract(rebuilding, items).linear_probe(labels, "1", probe="mean-difference", **QUICK).eraser()
    (change,) = edit._changes
    # With exactly the label's own feature gone, nothing but the product is left of it.
    change.read[:], change.write[:] = np.eye(6)[:, :1], np.eye(6)[:1]
    with pytest.warns(StudyWarning, match="nothing shows that the eraser has not seen"):
        table = burnprobe.recovery(rebuilding, *planted(1), edit, target=target).set_index("layer")
    assert list(table.index) == ["1", "2"] and table.unedited.min() > 0.95
    assert table.low["1"] < 0 < table.high["1"] < 0.2 and table.low["2"] < 0.5 < table.high["2"] < table.low["2"] + 0.25
    assert np.allclose(table.recovered, (table.refitted - table.chance) / (table.unedited - table.chance))
    assert table.fixed["1"] < table.chance["1"] + 0.1
    lines = burnprobe.plot_recovery(table.reset_index()).get_lines()
    assert [list(line.get_ydata()) for line in lines[:3]] == table[["unedited", "fixed", "refitted"]].T.values.tolist()


def test_a_shift_misleads_only_the_fixed_probes(rebuilding):
    row = burnprobe.recovery(rebuilding, *planted(1), Edit.add("2", [50.0, 0, 0, 0, 0])).iloc[0]
    assert row.fixed < 0.55 and row.refitted == row.unedited and row.low < row.recovered == 1
    items, _ = planted(1)
    assert burnprobe.recovery(rebuilding, items, np.arange(1000) % 2, Edit.add("2", np.ones(5))).recovered.isna().all()


def test_recovery_leaves_out_the_groups_that_the_eraser_saw(rebuilding):
    (items, labels), groups = planted(0), np.arange(1000) // 10
    results = burnprobe.extract(rebuilding, items).sweep(labels, groups=groups, layers=["1"], **LEACE)
    is_seen = ~np.isin(groups, results.table("group_splits").query("split == 'test'").group.astype(int))
    with pytest.warns(StudyWarning, match=f"left out: {is_seen.sum()}"):
        table = burnprobe.recovery(
            rebuilding, items, np.where(is_seen, -labels, labels), results.eraser(), groups + 0.0
        )
    assert table.unedited.min() > 0.98
    with pytest.raises(InputError, match="0 are new to the edit"):
        burnprobe.recovery(rebuilding, items[is_seen], labels[is_seen], results.eraser(), groups[is_seen])


def test_recovery_refuses_the_very_rows_that_the_eraser_was_fitted_on(rebuilding):
    (items, labels), groups = planted(0, 300), np.arange(300) // 5
    split = {"train": 0.7, "val": 0.18, "test": 0.12}
    results = burnprobe.extract(rebuilding, items).sweep(labels, groups=groups, split=split, layers=["1"], **LEACE)
    for edit in (results.eraser(), results.probe().eraser()):
        with pytest.raises(InputError, match="was fitted on these.*or `groups`"):
            burnprobe.recovery(rebuilding, items, labels, edit)
    with pytest.warns(StudyWarning, match="no intervals, since [5-9] groups"):
        burnprobe.recovery(rebuilding, items, labels, results.eraser(), groups)
    with pytest.raises(InputError, match="give other texts$"):
        burnprobe.recovery(rebuilding, items, labels, burnprobe.fit_erasers(rebuilding, items, labels, ["1"]), groups)


def test_recovery_reads_what_follows_the_edit_and_asks_for_its_spans():
    model, texts, labels = TransformersAdapter(*tiny_models.gpt2()), sentences(40), np.arange(40) % 2
    assert list(burnprobe.recovery(model, texts, labels, Edit.add(1, VECTOR), site="mlp").layer) == ["mlp_2"]
    space = burnprobe.extract(model, texts, span=[[0, 1]] * 40)
    with pytest.raises(StudyError, match="span: the edit's rows are of spans"):
        burnprobe.recovery(model, texts, labels, space.linear_probe(labels, 1, **QUICK).eraser())


def test_each_eraser_is_fitted_under_the_earlier_ones(rebuilding):
    items, labels = planted(0, 2000)
    edit = burnprobe.fit_erasers(rebuilding, items, labels, ["2", "1"])
    apart = burnprobe.extract(rebuilding, items).sweep(labels, **LEACE)
    assert edit.layers == ["1", "2"]
    assert burnprobe.recovery(rebuilding, *planted(1), edit).recovered.max() < 0.15
    assert burnprobe.recovery(rebuilding, *planted(1), [apart.eraser(layer=n) for n in "12"]).recovered.max() > 0.3

"""How far a direction is identified: twins, the null part, and a picture of one's own."""

import numpy as np
import pandas as pd
import pytest
import tiny_models
from scipy.spatial.distance import cdist

from burnprobe import InputError, LatentSpace, StudyError, StudyWarning, TransformersAdapter, extract

ROWS = 600
LABELS = np.arange(ROWS) % 2


def figure(results, query):
    return results.table("stability").query(query).squeeze()


def confounded(seed=0):
    """Feature 0 holds the label. In the study's rows, feature 1 does too."""
    rows = np.random.default_rng(seed).normal(size=(ROWS, 5))
    rows[:, :2] += 4 * LABELS[:, None]
    return rows


def twins(**keys):
    """Each pair differs only in feature 0, and its rows lie far apart."""
    rows = np.tile(confounded(1)[:100], (2, 1))
    rows[:, 0] = np.repeat([0, 4], 100)
    table = pd.DataFrame({"label": np.repeat([0, 1], 100), "pair": np.tile(np.arange(100), 2)})
    return {"name": "twins", "activations": rows, "labels": table, "twins": "pair"} | keys


def test_the_flip_rate_is_the_share_of_pairs_whose_classes_differ():
    transfer = twins()
    results = LatentSpace(confounded()).sweep(LABELS, transfer=transfer, controls=False)
    predicted = results.probe().predict(transfer["activations"]).predicted.to_numpy()
    flips = figure(results, "measure == 'flip_rate'")
    assert flips.value == pytest.approx(np.mean(predicted[:100] != predicted[100:])) and flips.dataset == "twins"
    assert 0.2 < flips.low < flips.value < flips.high < 0.8 and results.probe().accuracy > 0.97
    assert 0 < figure(results, "measure == 'disagreement'").value < 0.3
    assert "twins flip rate" in (results.folder / "report.html").read_text()


def test_twins_that_are_no_pairs_are_named():
    space, table = LatentSpace(confounded()), twins()["labels"]
    for pairs, phrase in [(np.arange(200) // 4, '4 rows have "0"'), (np.arange(200), "no two rows")]:
        with pytest.raises(StudyError, match=phrase):
            space.sweep(LABELS, transfer=twins(labels=table.assign(pair=pairs)))
    halves_seen = np.vstack([confounded()[:100], twins()["activations"][100:]])
    split = np.repeat(["train", "val", "test"], [400, 100, 100])
    with pytest.raises(StudyError, match="no two rows.*fitted or chosen on"):
        space.sweep(LABELS, split=split, transfer=twins(activations=halves_seen))
    with pytest.raises(StudyError, match="transfer.twins"):
        space.sweep(LABELS, transfer=twins(), evaluate={"test": "selected"})
    with pytest.warns(StudyWarning, match="without a twin are in no flip rate: 2"):
        space.sweep(LABELS, transfer=twins(labels=table.assign(pair=table.pair.mask(table.index == 0))), controls=False)


def test_the_null_part_matters_only_where_the_rows_leave_their_subspace():
    rows = confounded()
    rows[:, 3] = rows[:, 2] + 0.02 * LABELS
    moved = rows + np.outer(np.random.default_rng(2).normal(size=ROWS), [0, 0, 0, 300, 0])
    transfer = {"name": "moved", "activations": moved, "labels": LABELS}
    split = np.repeat(["train", "val", "test"], [400, 100, 100])
    study = {"split": split, "transfer": transfer, "directions": {"methods": "probe"}, "controls": False}
    results = LatentSpace(rows).sweep(LABELS, l2=1e-4, **study)

    probe, mean, scale = results.probe(), rows[:400].mean(0), rows[:400].std(0)
    faint = np.linalg.eigh(np.corrcoef(rows[:400].T))[1][:, 0]
    null = (probe.direction[0] * scale) @ faint * faint / scale
    logits = probe.decision_function(moved)[:, 0]
    expected = np.mean((logits > 0) == (logits - (moved - mean) @ null > 0))
    query = "variation == 'without-null' and measure == 'agreement' and dataset == "
    assert figure(results, query + "'moved'").value == pytest.approx(expected, abs=2 / ROWS) and expected < 0.8
    assert figure(results, query + "'test'").value > 0.95


def test_a_picture_is_checked_against_its_layer():
    rows, labels, groups = confounded()[:300], LABELS[:300], np.arange(300) // 3
    space = LatentSpace({"layer_3": rows, "layer_4": rows[::-1]})
    checks = space.check_view(rows[:, 2:4], labels, layer=3, groups=groups).set_index(["variant", "measure"]).value
    whole, shown = cdist(rows, rows), cdist(rows[:, 2:4], rows[:, 2:4])
    nearest = [distances.argsort(1)[:, 1:11] for distances in (whole, shown)]
    kept = np.mean([len({*before} & {*after}) / 10 for before, after in zip(*nearest, strict=True)])
    assert checks["picture", "neighbourhood_preservation"] == pytest.approx(kept, abs=1e-3)
    assert checks["picture", "accuracy"] < 0.7 and checks["full", "accuracy"] > 0.95
    for variant, distances in [("picture", shown), ("full", whole)]:
        for measure, is_same in [("within_class_distance", True), ("between_class_distance", False)]:
            counted = ((labels[:, None] == labels) == is_same) & (groups[:, None] != groups)
            assert checks[variant, measure] == pytest.approx(distances.mean(1, where=counted).mean(), rel=1e-4)
    assert space.check_view(rows[:, :2], rows[:, 0], 3, target="values").measure.tolist()[1:] == ["r2", "r2"]
    with pytest.raises(InputError, match=r"expected \[300, 2\]"):
        space.check_view(rows[:10, :2], labels, layer=3)
    with pytest.raises(StudyError, match="layer: name the one"):
        space.check_view(rows[:, :2], labels)


def test_a_picture_of_words_is_checked_by_their_texts():
    texts = [" ".join(np.random.default_rng(row).choice(tiny_models.WORDS, 6)) for row in range(40)]
    space = extract(TransformersAdapter(*tiny_models.gpt2()), texts, unit="word", layers=[2])
    checks = [space.check_view(space[2][:, :2], space.rows.sentence % 2, groups=by) for by in (None, "sentence")]
    pd.testing.assert_frame_equal(*(table[table.measure.str.endswith("distance")] for table in checks))

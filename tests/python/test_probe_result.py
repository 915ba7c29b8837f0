"""A probe gives labels back as they were given, and works in another process."""

import gc
import multiprocessing
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

import burnprobe
from burnprobe import LatentSpace

BARE = {"controls": {"tasks": 0, "permutations": 0}, "evaluate": {"bootstrap": 0}, "backend": "cpu"}
FORMS = {
    "integers": lambda flags: 7 * flags - 2,
    "flags": lambda flags: flags,
    "halves": lambda flags: flags + 0.5,
    "digits": lambda flags: flags.astype(int).astype(str),
    "words for flags": lambda flags: flags.astype(str),
    "categories": lambda flags: pd.Categorical(flags.astype(int)),
    "tensors": lambda flags: list(torch.tensor(flags).long()),
    "arrow": lambda flags: pa.array(flags.astype(int)),
}


@pytest.mark.parametrize("form", FORMS)
def test_predictions_have_the_type_of_the_labels(layers, table, form):
    labels = FORMS[form]((table.y == "yes").to_numpy())
    results = LatentSpace(layers).sweep(labels, **BARE)
    predicted = burnprobe.load(results.folder).probe().predict(layers["clear"]).predicted.tolist()
    expected = np.asarray(labels).tolist()
    assert type(predicted[0]) is type(expected[0]) and np.mean(np.equal(predicted, expected)) > 0.9


@pytest.mark.parametrize("has_folder", [False, True])
def test_a_pickled_probe_keeps_its_weights(layers, table, tmp_path, has_folder):
    out = tmp_path / "out" if has_folder else None
    probe = LatentSpace(layers).linear_probe(table.y, out=out, **BARE)
    expected, direction, pickled = probe.predict(layers["clear"]), probe.direction, pickle.dumps(probe)
    assert (pickle.loads(pickled).results.folder == out) == has_folder
    shutil.rmtree(probe.results.folder)
    loaded = pickle.loads(pickled)
    assert loaded.predict(layers["clear"]).equals(expected) and np.array_equal(loaded.direction, direction)


def test_what_lies_in_a_temporary_folder_is_pickled_whole(layers, table):
    results = LatentSpace(layers).sweep(table.y, erasure={"methods": "leace", "repeats": 1}, **BARE)
    erased = results.erase(layers)
    summary, values, pickled = results.summary, erased["clear"], pickle.dumps((results, erased))
    del results, erased
    gc.collect()
    results, erased = pickle.loads(pickled)
    assert results.summary.equals(summary) and np.array_equal(erased["clear"], values)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_do_what_its_parent_did(layers, table, tmp_path):
    held = [LatentSpace(layers).sweep(table.y, erasure={"methods": "leace", "repeats": 1}, **BARE)]

    def work(is_child):
        held[0].probe().predict(layers["clear"])
        held[0].probe().decompose(layers["clear"])
        held[0].erase(layers)
        burnprobe.merge([held[0].folder])
        burnprobe.compare(layers, by=table.y, metrics="cka", backend="cpu")
        if is_child:
            held.clear()
            gc.collect()

    work(False)
    child = multiprocessing.get_context("fork").Process(target=work, args=[True])
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0 and (held[0].folder / "run.json").exists()


@pytest.mark.parametrize(
    "call",
    [
        lambda space, y: LatentSpace.open(None),
        lambda space, y: LatentSpace({1: space["clear"], "layer_1": space["clear"]}),
        lambda space, y: LatentSpace(space["clear"], pool=object()),
        lambda space, y: LatentSpace(space["clear"], axes=2),
        lambda space, y: space[[0, 1]],
        lambda space, y: space.sweep(y, out=3),
        lambda space, y: space.sweep(y, client=ThreadPoolExecutor()),
        lambda space, y: space.sweep("cut \ud83d"),
        lambda space, y: burnprobe.merge([None]),
        lambda space, y: burnprobe.compare(None),
        lambda space, y: burnprobe.compare(space, layers=[object()]),
    ],
)
def test_a_wrong_argument_raises_no_error_of_a_library(layers, table, call):
    with pytest.raises(burnprobe.Error):
        call(LatentSpace(layers), table.y)

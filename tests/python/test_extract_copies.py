"""Equal texts get equal rows, whichever batches they would fall in, so that a study knows them for copies."""

import numpy as np
import pandas as pd
import pytest
import tiny_models
import torch

from burnprobe import TransformersAdapter, extract

TEXTS = ["a cat", "the dogs near the mat are unhappy", "a cat", "a dog", "the cat sat", "a cat", "the cat sat"]


@pytest.mark.parametrize("unit", ["text", "word", "token"])
@pytest.mark.parametrize("encoder", [None, {"layer_1": torch.relu}])
def test_copies_get_the_very_rows_of_the_first(unit, encoder):
    model, tokenizer = tiny_models.gpt2()
    adapter, options = TransformersAdapter(model, tokenizer), {"unit": unit, "layers": [1], "encoder": encoder}
    alone = extract(adapter, TEXTS, batch_size=1, **options)
    # This stands for the rounding that follows from a batch's shape.
    with model.base_model.h[0].mlp.register_forward_hook(lambda *call: call[2] * (1 + 1e-6 * call[2].shape[1])):
        space = extract(adapter, TEXTS, batch_size=2, **options)
    rows, expected = (found["layer_1"].toarray() if encoder else found["layer_1"] for found in (space, alone))
    pd.testing.assert_frame_equal(space.rows, alone.rows)
    np.testing.assert_allclose(rows, expected, atol=1e-3)
    numbers = np.asarray(space.rows.get("sentence", space.rows.get("sequence", space.rows.index)))
    for number, text in enumerate(TEXTS):
        assert np.array_equal(rows[numbers == number], rows[numbers == TEXTS.index(text)])


def test_a_text_with_another_span_or_mark_is_no_copy():
    adapter, texts = TransformersAdapter(*tiny_models.bert()), ["a cat sat"] * 3
    assert extract(adapter, texts, span=["cat", "sat", "cat"]).rows.token.tolist() == ["cat", "sat", "cat"]
    rows = extract(adapter, texts, unit="token", mark=np.array([[[2, 5]], [[6, 9]], [[2, 5]]])).rows
    assert rows.token[rows.marked].tolist() == ["cat", "sat", "cat"]

"""A seed keeps its split where that is sound."""

import numpy as np
import pytest

import burnprobe

GROUPS = np.repeat(np.arange(200), 1 + 2000 // np.arange(1, 201) ** 2)


@pytest.mark.parametrize(("seed", "first_test_groups"), [(0, 87), (2, 7), (4, 24)])
def test_only_an_unsound_split_differs_from_the_first_releases(seed, first_test_groups):
    rows = np.arange(len(GROUPS))
    space = burnprobe.LatentSpace({"h": (rows[:, None] * [3, 5] % 17).astype("f4")})
    results = space.sweep(
        rows % 2, groups=GROUPS, seed=seed, backend="cpu", controls={"permutations": 0}, probe={"l2": 1}
    )
    test_groups, is_sound = results.summary.n_test_groups[0], first_test_groups >= 15
    assert test_groups >= 15 and (test_groups == first_test_groups) == is_sound

"""A seed keeps its split where that is sound, and the units of two different splits never share a fingerprint."""

import numpy as np
import pytest

import burnprobe

GROUPS = np.repeat(np.arange(200), 1 + 2000 // np.arange(1, 201) ** 2)


@pytest.mark.parametrize(
    ("seed", "first_test_groups", "first_fingerprint"),
    [(0, 87, "859235df18eae8fc"), (2, 7, "e6d808fff4d510f2"), (4, 24, "4f8ff3d90c860409")],
)
def test_only_an_unsound_split_differs_from_the_first_releases(seed, first_test_groups, first_fingerprint):
    rows = np.arange(len(GROUPS))
    space = burnprobe.LatentSpace({"h": (rows[:, None] * [3, 5] % 17).astype("f4")})
    results = space.sweep(
        rows % 2, groups=GROUPS, seed=seed, backend="cpu", controls={"permutations": 0}, probe={"l2": 1}
    )
    test_groups, is_sound = results.summary.n_test_groups[0], first_test_groups >= 15
    assert test_groups >= 15 and (test_groups == first_test_groups) == is_sound
    assert results.manifest["fingerprint"].startswith(first_fingerprint) == is_sound

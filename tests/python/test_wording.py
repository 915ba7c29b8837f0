"""Errors name an option, and each front end spells it in its own way. Users' text in a message is left alone."""

import numpy as np
import pytest

import burnprobe

QUICK = {"controls": {"permutations": 0}, "progress": False}


def sweep(**arguments):
    return burnprobe.LatentSpace(np.random.default_rng(0).normal(size=(60, 3))).sweep(
        np.arange(60) % 2, **QUICK | arguments
    )


@pytest.mark.parametrize(
    ("arguments", "error", "advice"),
    [
        ({"backend": "cpu", "device": 0}, burnprobe.DeviceError, "leave out `device`$"),
        ({"backend": "cpu", "memory": "1KiB"}, burnprobe.BudgetError, r'would do is memory="[\d.]+[KM]iB"$'),
    ],
)
def test_python_names_its_arguments(arguments, error, advice):
    with pytest.raises(error, match=advice):
        sweep(**arguments)


def test_a_name_that_looks_like_advice_stays_as_it_is(tmp_path):
    (tmp_path / "pass --overwrite").touch()
    with pytest.raises(burnprobe.FolderError) as raised:
        sweep(backend="cpu", out=tmp_path)
    assert '(it has "pass --overwrite"); choose another `out`, or pass overwrite=True' in str(raised.value)

"""The weights of a probe, as arrays."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from burnprobe._data.arrays import Floats


class Layer(NamedTuple):
    """One linear layer of a probe. The first takes raw activations."""

    weight: NDArray[np.float32]
    bias: Floats

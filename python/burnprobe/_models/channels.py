"""Which axis of a layer's output holds its features."""

from collections.abc import Mapping
from numbers import Integral

from torch import Tensor, nn

from burnprobe._errors import StudyError
from burnprobe._feedback import warn

ChannelAxis = int | Mapping[str, int] | None


class Channels:
    """By default they are the last of three axes, as in a transformer, and the second of more, as in a convolution."""

    def __init__(self, given: ChannelAxis) -> None:
        axes = given.values() if isinstance(given, Mapping) else [] if given is None else [given]
        if not all(isinstance(axis, Integral) and axis in (1, -1) for axis in axes):
            raise StudyError(f"channel_axis is {given!r}; expected 1, -1, or a dict of them by layer")
        self._given = given
        self._checked: set[str] = set()
        self._has_warned = False

    @property
    def named_layers(self) -> list[str]:
        return list(self._given) if isinstance(self._given, Mapping) else []

    def axis(self, layer: str, module: nn.Module, value: Tensor) -> int:
        given = self._given.get(layer) if isinstance(self._given, Mapping) else self._given
        if given is not None:
            return int(given)
        usual = -1 if value.ndim <= 3 else 1
        # One warning is enough for a model whose layers are all alike.
        if value.ndim > 2 and layer not in self._checked and not self._has_warned:
            self._checked.add(layer)
            if (apparent := _apparent_axis(module, value)) not in (None, usual):
                self._has_warned = True
                message = (
                    f"layer {layer!r} has shape {list(value.shape)}, and its channels seem to be axis {apparent}, but "
                    f"axis {usual} is read as them; give the adapter a channel_axis for it and the layers like it"
                )
                warn([message])
        return usual


def _apparent_axis(module: nn.Module, value: Tensor) -> int | None:
    """By the last part that fixes a width, or else by the sides of a square map."""
    for part in reversed(list(module.modules())):
        channels = getattr(part, "out_channels", None) or getattr(part, "num_features", None)
        features = getattr(part, "out_features", None) or getattr(part, "normalized_shape", [None])[-1]
        if channels == value.shape[1] != value.shape[-1] or features == value.shape[1] != value.shape[-1]:
            # A transformer's inner width may be its number of tokens by chance.
            return 1 if channels or value.ndim > 3 else None
        if channels == value.shape[-1] != value.shape[1] or features == value.shape[-1] != value.shape[1]:
            return -1
        if channels or features:
            break
    return -1 if value.ndim == 4 and value.shape[1] == value.shape[2] != value.shape[3] else None

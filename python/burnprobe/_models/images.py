"""Turns images, their paths or their pixels into a batch."""

import os
import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from burnprobe._errors import InputError
from burnprobe._models.faults import item_at
from burnprobe._models.loading import load_image_processor
from burnprobe._models.protocol import Batch
from burnprobe._models.support import first_line, require


class ImageEncoder:
    def __init__(self, model: Any, processor: Any) -> None:
        self._name, self._dtype, self._processor = model.name_or_path, model.dtype, processor

    def encode(self, items: Sequence[Any], device: torch.device) -> Batch:
        # One at a time, because a processor may pad an image to the largest of its batch.
        pixels = []
        for place, item in enumerate(items):
            with item_at(place):
                pixels.append(self._pixels(item))
        if len(shapes := sorted({tuple(image.shape) for image in pixels})) > 1:
            raise InputError(f"images of shapes {shapes[0]} and {shapes[1]} cannot share a batch; set batch_size to 1")
        return Batch(inputs={"pixel_values": torch.stack(pixels).to(device, self._dtype)})

    def _pixels(self, item: Any) -> Tensor:
        if isinstance(item, Tensor | np.ndarray):
            pixels = torch.as_tensor(item)
            if pixels.ndim != 3 or not pixels.is_floating_point():
                raise InputError(
                    f"pixels are {pixels.dtype} {list(pixels.shape)}; "
                    "expected floats, [channel, height, width], as the image processor gives them"
                )
            return pixels
        image = _opened(item)
        if self._processor is None:
            self._processor = load_image_processor(self._name)
        return torch.as_tensor(self._processor(images=image, return_tensors="pt")["pixel_values"][0])


def _opened(item: Any) -> Any:
    require("PIL", "burnprobe[transformers]")
    from PIL import Image, ImageOps

    if isinstance(item, Image.Image):
        return item.convert("RGB")
    if not isinstance(item, str | os.PathLike):
        raise InputError(f"this model takes images, their paths or their pixels, not {reprlib.repr(item)}")
    try:
        with Image.open(item) as image:
            return ImageOps.exif_transpose(image).convert("RGB")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{item}: this model takes images, and this is not one: {first_line(error)}") from error

"""Short digests that tell one model, or one encoder, from another, whatever type and device it runs in."""

import hashlib
from collections.abc import Callable

import torch
from torch import Tensor, nn

from burnprobe._models.placement import is_quantised

SAMPLED_WEIGHTS = 4096
TRIAL_STATES = 4
# Large states pass any threshold, and outweigh any bias.
TRIAL_DEVIATION = 100.0


def weights_digest(model: nn.Module) -> str | None:
    """Hashes the signs of the first weights of each parameter, which rounding keeps and training does not."""
    # A checkpoint may lack the pooler, which is then random and which no layer uses.
    weights = [weight for name, weight in model.named_parameters() if "pooler" not in name]
    if not weights or is_quantised(model) or any(weight.is_meta for weight in weights):
        return None
    signs = [weight.detach().flatten()[:SAMPLED_WEIGHTS].float().signbit().cpu() for weight in weights]
    return _digest(torch.cat(signs))


def encoder_digest(features_of: Callable[[Tensor], Tensor], like: Tensor) -> str:
    """Hashes the encoder's width and its strongest feature for a few fixed states, so it works for any function."""
    generator = torch.Generator().manual_seed(0)
    states = TRIAL_DEVIATION * torch.randn(TRIAL_STATES, like.shape[-1], generator=generator, dtype=torch.float32)
    features = features_of(states.to(like)).to_dense()
    return _digest(torch.tensor([features.shape[1], *features.argmax(1).tolist()]))


def _digest(values: Tensor) -> str:
    return hashlib.sha256(values.numpy().tobytes()).hexdigest()[:16]

"""Holding a live model against the one that a probe's activations came from."""

from typing import Any

from burnprobe._extraction.record import shared_name
from burnprobe._feedback import warn
from burnprobe._models.transformers_adapter import TransformersAdapter
from burnprobe._probes.described import Described

# The keys of an extraction's record that say which tokens were read, and where. Whoever runs the model follows them.
FOLLOWED = ("made_by", "unit", "pool", "roles", "span", "site", "add_generation_prompt")


def check_model(probe: Described, adapter: Any, *, check: bool = True) -> None:
    """Refuses a probe that does not read this model's own states, and warns if it was fitted on other weights."""
    fitted = probe._description["extraction"]
    if not check or not fitted:
        return
    live = {key: fitted[key] for key in FOLLOWED if key in fitted}
    live["model"] = shared_name(str(getattr(adapter, "name", type(adapter).__name__)))
    if isinstance(adapter, TransformersAdapter):
        live |= adapter._record()
    warn(probe._saved.check_states(live, "model"))

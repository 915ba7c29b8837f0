"""Edits of activations: what one is, how a probe or a study makes one, and how it gets into a live model."""

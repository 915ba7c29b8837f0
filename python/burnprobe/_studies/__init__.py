"""Whole studies: composing one from a `LatentSpace` or a dict, running it, and opening its results."""

"""Extraction, which runs a model over texts or images and saves its activations."""

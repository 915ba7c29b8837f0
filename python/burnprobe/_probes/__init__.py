"""Fitted probes, which predict, stream, save themselves and turn into torch modules."""

"""Interventions, which edit a model's activations and measure how its behaviour changes."""

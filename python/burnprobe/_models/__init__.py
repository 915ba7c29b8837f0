"""Adapters, which give extraction and interventions one way to run any torch model."""

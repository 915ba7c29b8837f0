"""Fitting on arrays, with no split and no folder: `fit` and the scikit-learn estimators."""

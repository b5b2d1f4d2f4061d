"""The decorators that turn a declaration into a scikit-learn estimator, and the one routine that fits them all."""

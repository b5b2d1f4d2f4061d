"""Checks of models, and of problems and duals derived by hand."""

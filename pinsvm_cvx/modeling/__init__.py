"""Declared models, and the form that the solvers take."""

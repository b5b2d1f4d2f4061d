"""Losses and their conjugates as text, as LaTeX and in SymPy."""

"""Saved trials, and how it is known that one may be reused."""

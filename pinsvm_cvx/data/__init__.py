"""File readers and data sets."""

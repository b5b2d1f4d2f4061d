"""Expression trees in one variable: their values, derivatives and roots, and their split at the kinks."""

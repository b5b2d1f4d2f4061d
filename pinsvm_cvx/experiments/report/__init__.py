"""A comparison's tables, pictures and results section."""

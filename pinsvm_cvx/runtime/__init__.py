"""Compilation, threads, memory, deferred imports and checks of arguments."""

"""Compilation, threads, memory, output streams, deferred imports and checks of arguments."""

from pinsvm_cvx.runtime.streams import spell_missing_symbols

spell_missing_symbols()  # any import of pinsvm_cvx comes through here, before anything can be printed

"""A slice of benchmarks/dual_mutants.py: check_dual passes each right dual, and catches its mutants."""

import pytest

from benchmarks.dual_mutants import effect, is_right, mutants, verdict
from benchmarks.dual_pairs import PAIRS


@pytest.mark.parametrize(("seed", "name"), list(enumerate(PAIRS)))
def test_the_right_dual_passes_and_every_25th_mutant_is_judged_rightly(seed, name):
    assert verdict(name, PAIRS[name][1], seed) == "ok"
    chosen = list(mutants(name).items())[seed::25]
    kinds = [effect(name, mutant, trials=60) for _, mutant in chosen]
    assert "changes" in kinds
    for (change, mutant), kind in zip(chosen, kinds, strict=True):
        assert is_right(kind, verdict(name, mutant, seed)), f"{change} ({kind})"

"""A digest of a large array that costs one pass over its memory. hashlib's take ten times as long."""

import numpy as np
from numpy.typing import NDArray

from pinsvm_cvx.runtime.jit import exact
from pinsvm_cvx.runtime.machine import in_ranges


@exact
def _sum_of_words(words: NDArray, first: int, last: int) -> np.uint64:
    """Each word is multiplied by an odd number of its own, so changing any one of them changes the sum."""
    total = np.uint64(0)
    for i in range(np.uintp(first), np.uintp(last)):
        total += np.uint64(words[i]) * np.uint64(np.uint32(np.uint32(i) * np.uint32(0x9E3779BA) + np.uint32(1)))
    return total


def digest(array: NDArray) -> int:
    """A checksum that shows accidental changes to an array. It is not a cryptographic hash."""
    words = np.ascontiguousarray(array).reshape(-1).view(np.uint32)
    words.flags.writeable = False  # or numba would compile the loop once for each kind of array
    parts = []
    in_ranges(lambda first, last: parts.append(int(_sum_of_words(words, first, last))), len(words), 3 * len(words))
    return sum(parts) % 2**64

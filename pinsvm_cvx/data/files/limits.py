"""The largest files that are read. Larger data can still be passed as arrays."""

from collections.abc import Iterator
from contextlib import contextmanager

BYTES = 1_000_000_000  # after unpacking
LINES = 10_000_000
LINE_LENGTH = 10_000_000
CELLS = 100_000_000
SPARSE_FEATURES = 10_000_000


class TooLarge(ValueError):
    """A file is past one of the limits."""


def check(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise TooLarge(f"the file has more than the limit of {limit:,} {what}; use a part of it")


@contextmanager
def damage_reported(kind: str) -> Iterator[None]:
    """Give one message for a damaged binary file, on which its library may raise anything."""
    try:
        yield
    except (TooLarge, MemoryError):
        raise
    except Exception as error:
        raise ValueError(
            f"the file is damaged, or is not {kind} ({type(error).__name__}: {str(error)[:80]!r})"
        ) from None

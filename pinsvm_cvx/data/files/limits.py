"""The largest files that are read. Larger data can still be passed as arrays."""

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

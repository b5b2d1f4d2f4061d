"""The kinds of error and warning that callers tell apart."""

from sklearn.exceptions import ConvergenceWarning


class NotCertifiedWarning(ConvergenceWarning):
    """A fit does not pass its certificate."""

"""The warning of a fit that is not certified. It stands apart from the errors, since it loads scikit-learn."""

from sklearn.exceptions import ConvergenceWarning


class NotCertifiedWarning(ConvergenceWarning):
    """A fit does not pass its certificate."""

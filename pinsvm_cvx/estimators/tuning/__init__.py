"""Choosing parameters by cross-validation."""

from pinsvm_cvx.estimators.tuning.search import MarginClassifierCV

__all__ = ["MarginClassifierCV"]

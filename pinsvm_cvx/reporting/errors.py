"""The kinds of error that callers tell apart."""


class DeclarationError(ValueError):
    """A declared model is not one that can be fitted, whatever the solver."""


class NoSolution(ValueError):
    """A problem is unbounded or infeasible. The message goes on from the model's name."""


class CannotRun(ValueError):
    """A solver is not installed, or does not take this kind of problem."""


class SolverFailure(RuntimeError):
    """A solver returned no point at all."""

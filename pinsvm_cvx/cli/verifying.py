"""What `verify` and `demo` share: their models and data, and a verification behind a progress line."""

from collections.abc import Iterable
from typing import Any

from rich.console import Console
from rich.text import Text
from sklearn.datasets import load_breast_cancer

from pinsvm_cvx.checks.verification import Verification, verify, with_binding_bound
from pinsvm_cvx.data.datasets import Dataset
from pinsvm_cvx.estimators import RMM, RRMM, MarginEstimator
from pinsvm_cvx.experiments.specs import parse_model, parse_value
from pinsvm_cvx.reporting.text import terminal_text


def bundled_data() -> Dataset:
    return Dataset("breast cancer (bundled with scikit-learn)", *load_breast_cancer(return_X_y=True))


def parse_classifiers(texts: Iterable[str], shared: dict[str, str]) -> list[MarginEstimator]:
    """The named models, each given those of the shared settings that it has and its own text leaves open."""
    models, unused = [], set(shared)
    for text in texts:
        _, model, given = parse_model(text)
        if not isinstance(model, MarginEstimator):
            raise ValueError(f"{text} is not one of this package's classifiers, so it has no certificate")
        settings = ({"R": "50%"} if isinstance(model, RMM | RRMM) else {}) | shared
        known = model.get_params()
        for name, value in settings.items():
            if (key := name if name in known else f"loss__{name}") in known and key not in given:
                model.set_params(**{key: parse_value(value)})
                unused.discard(name)
        model._setting()
        models.append(model)
    if unused:
        raise ValueError(f"--{min(unused)} applies to none of the chosen models")
    return models


def verified(models: list[MarginEstimator], data: Dataset, **choices: Any) -> tuple[list[str], Verification]:
    """The lines that say what was run, and the report."""
    models = [with_binding_bound(model, *data) for model in models]
    lines = [f"{data.name}: {data.X.shape[0]:,} rows, {data.X.shape[1]:,} features", *data.notes]
    for model in models:
        names = [
            name for name in ("loss", "C", "tau", "epsilon", "R", "kernel") if getattr(model, name, None) is not None
        ]
        lines.append(f"{type(model).__name__}({', '.join(f'{name}={getattr(model, name)!r}' for name in names)})")
    with Console(stderr=True).status("") as status:
        report = verify(models, *data, progress=lambda step: status.update(Text(terminal_text(step))), **choices)
    return [terminal_text(line) for line in lines], report

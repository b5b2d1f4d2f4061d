"""What `verify` and `demo` share: their models and data, and a verification behind a progress line."""

from collections.abc import Iterable
from typing import Any

from rich.console import Console
from rich.text import Text
from sklearn.datasets import load_breast_cancer, load_diabetes

from pinsvm_cvx.checks.verification import Verification, verify, with_binding_bound
from pinsvm_cvx.cli.specs import parse_model, parse_value
from pinsvm_cvx.data.datasets import Dataset
from pinsvm_cvx.estimators.base import Model
from pinsvm_cvx.experiments.trials import fit_data
from pinsvm_cvx.formulations import RMM, RRMM
from pinsvm_cvx.reporting.escaping import terminal_text


def bundled_data(task: str = "classification") -> Dataset:
    if task == "regression":
        X, y = load_diabetes(return_X_y=True)
        return Dataset("diabetes (bundled with scikit-learn)", X, y, continuous=True)
    return Dataset("breast cancer (bundled with scikit-learn)", *load_breast_cancer(return_X_y=True))


def parse_declared(texts: Iterable[str], shared: dict[str, str]) -> list[Model]:
    """The named models, each given those of the shared settings that it has and its own text leaves open."""
    models, unused = [], set(shared)
    for text in texts:
        _, model, given = parse_model(text)
        if not isinstance(model, Model):
            raise ValueError(f"{text} is not a declared model or a loss, so it has no certificate")
        settings = ({"R": "50%"} if isinstance(model, RMM | RRMM) else {}) | shared  # so that the bound is tested
        known = model.get_params()
        for name, value in settings.items():
            key = name if name in known else f"loss__{name}"
            if key in known and key not in given:
                model.set_params(**{key: parse_value(value)})
                unused.discard(name)
        model.check_parameters()
        models.append(model)
    if unused:
        raise ValueError(f"--{min(unused)} applies to none of the chosen models")
    return models


def verified(models: list[Model], data: Dataset, **choices: Any) -> tuple[list[str], Verification]:
    """The lines that say what was run, and the report."""
    for model in models:
        fit_data.check({type(model).__name__: model}, data)
    choices |= fit_data.held_by(data)
    models = [with_binding_bound(model, *data) for model in models]
    lines = [f"{data.name}: {data.X.shape[0]:,} rows, {data.X.shape[1]:,} features", *data.notes]
    for model in models:
        own = [parameter.name for parameter in model.declared.parameters]
        names = [name for name in (*own, "kernel") if getattr(model, name) is not None]
        lines.append(f"{type(model).__name__}({', '.join(f'{name}={getattr(model, name)!r}' for name in names)})")
    with Console(stderr=True).status("") as status:
        report = verify(models, *data, progress=lambda step: status.update(Text(terminal_text(step))), **choices)
    return [terminal_text(line) for line in lines], report

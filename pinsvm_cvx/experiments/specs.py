"""Models, noise and grids as they are written on a command line."""

import ast
import inspect
import pkgutil
from collections.abc import Iterable
from typing import Any

from sklearn.base import clone

from pinsvm_cvx import formulations
from pinsvm_cvx.estimators.base import Model
from pinsvm_cvx.estimators.relative import Relative
from pinsvm_cvx.experiments.inputs import named_models
from pinsvm_cvx.experiments.lssvm import LSSVM
from pinsvm_cvx.experiments.nested import Nested
from pinsvm_cvx.experiments.settings import full_name
from pinsvm_cvx.formulations import RMM, RRMM, EpsPinSVM, HingeSVM, MarginClassifier, PinSVM
from pinsvm_cvx.losses import Loss
from pinsvm_cvx.losses.lookup import as_bad_input, find, from_text, parse_loss, split_settings

# The commands' default models, and the others that they know by name.
MODELS = {"hinge": HingeSVM, "pin": PinSVM, "eps-pin": EpsPinSVM, "rmm": RMM, "rrmm": RRMM}
GALLERY = {
    "nu-svm": formulations.NuSVM,
    "one-class": formulations.OneClassSVM,
    "svdd": formulations.SVDD,
    "eps-svr": formulations.EpsSVR,
    "nu-svr": formulations.NuSVR,
    "quantile": formulations.QuantileSVR,
    "non-crossing": formulations.NonCrossingQuantiles,
    "elastic-net": formulations.ElasticNetSVM,
    "sigma": formulations.SigmaSVM,
    "ldm": formulations.LDM,
    "laplacian": formulations.LaplacianSVM,
    "universum": formulations.UniversumSVM,
    "fair": formulations.FairSVM,
    "svm-plus": formulations.SVMPlus,
    "twin": formulations.TwinSVM,
    "twin-parametric": formulations.TwinParametricSVM,
    "npsvm": formulations.NPSVM,
    "crammer-singer": formulations.CrammerSingerSVM,
    "total": formulations.TotalSVC,
    "robust": formulations.RobustSVM,
}


def parse_models(texts: Iterable[str], stages: list[LSSVM | Nested]) -> dict[str, Any]:
    """The classifiers for texts `NAME[,parameter=value...]`, by label; the parameter `name` sets the label."""
    parsed = [parse_model(text) for text in texts]
    models = named_models([(label, model) for label, model, _ in parsed])
    for stage in stages:
        if isinstance(stage, LSSVM):
            tuned = {label: {"C", "gamma"} for label in stage.kernels(models)}
        else:
            plans = stage.plans(models)
            tuned = {
                label: {str(full_name(models[label], key)) for key in plans[label].grid[0] if key != "relative_C"}
                for label in plans
            }
        for label, _, given in parsed:
            if both := given & tuned.get(label, set()):
                raise ValueError(f"the model {label!r} is given a {min(both)} that tuning would replace")
    return models


def parse_model(text: str) -> tuple[str, Any, set[str]]:
    """The label, the classifier, and the parameters that the text sets."""
    name, assignments = split_settings(text)
    settings = dict(_assignment(assignment, "parameter=value") for assignment in assignments)
    label = settings.pop("name", text)
    values = {key: parse_value(value) for key, value in settings.items()}
    made = from_text(name, values) or _find(name)
    if isinstance(made, type) and issubclass(made, Model):
        for key, parameter in inspect.signature(made).parameters.items():
            if key in settings and isinstance(parameter.default, Loss):
                values[key] = parse_loss(settings[key])
    arguments = {}
    if isinstance(made, type) or inspect.isfunction(made):
        arguments = {key: values[key] for key in inspect.signature(made).parameters if key in values}
        with as_bad_input(f"making {name}"):
            made = made(**arguments)
    if isinstance(made, Loss):  # a plain function's arguments are spent, and a family's are set again below
        values = {key: value for key, value in values.items() if key not in arguments or key in made.get_params()}
        values = {f"loss__{key}" if key in made.get_params() else key: value for key, value in values.items()}
        made = MarginClassifier(made)
    if not hasattr(made, "set_params"):
        raise TypeError(f"{name} is neither a loss, a declared model nor a scikit-learn estimator")
    model = clone(made).set_params(**values)
    if isinstance(model, Model):
        model.check_parameters()  # a value out of range is bad input, and not a failed trial
    return label, model, set(values)


def _find(name: str) -> Any:
    known = MODELS | GALLERY
    if found := (known | {model.__name__: model for model in known.values()}).get(name):
        return found
    if (found := find(name)) is not None:
        return found
    try:
        return pkgutil.resolve_name(name if "." in name else f"sklearn.svm.{name.upper()}")
    except (ImportError, AttributeError, ValueError):
        raise ValueError(
            f"unknown model {name!r}; give one of {', '.join(known)}, svc, a loss of the catalogue, a formula in u, "
            "a class such as sklearn.tree.DecisionTreeClassifier, or FILE.py:NAME"
        ) from None


def parse_value(text: str) -> Any:
    """A Python literal, "inf", a spread bound relative to θ such as "50%", or else the text itself."""
    try:
        return Relative(float(text[:-1]) / 100) if text.endswith("%") else ast.literal_eval(text.strip())
    except (ValueError, SyntaxError):
        return float("inf") if text == "inf" else text


def parse_grid(texts: Iterable[str]) -> dict[str, list[Any]]:
    """`{parameter: values}` from texts such as "C=0.1,1,10"."""
    grid: dict[str, list[Any]] = {}
    for text in texts:
        name, values = _assignment(text, "parameter=value,value")
        grid.setdefault(name, []).extend(map(parse_value, values.split(",")))
    return grid


def parse_noise(texts: Iterable[str]) -> dict[str, list[Any]]:
    """`{kind: levels}` from texts such as "labels=0,0.1", or "0,0.1" for Gaussian noise."""
    return parse_grid(text if "=" in text else f"gaussian={text}" for text in texts)


def tuning_of(method: str | None, grid: list[str], budget: str | None, folds: int | None) -> list[LSSVM | Nested]:
    """The stages of tuning. With "lssvm" and a grid, the nested search starts from what LS-SVM chose."""
    if method not in (None, "none", "nested", "lssvm"):
        raise ValueError(f"unknown tuning {method!r}; choose from none, nested, lssvm")
    options: dict[str, Any] = {"folds": folds} if folds else {}
    stages: list[LSSVM | Nested] = [LSSVM(**options)] if method == "lssvm" else []
    if method == "nested" or (grid and method != "none"):
        return [*stages, Nested(parse_grid(grid) or None, budget=parse_value(budget or "None"), **options)]
    if grid or budget or (folds and not stages):
        raise ValueError("--grid, --budget and --folds need --tuning nested")
    return stages


def _assignment(text: str, form: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not (name and value):
        raise ValueError(f"expected {form}, not {text!r}")
    return name.strip(), value

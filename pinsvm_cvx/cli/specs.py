"""Models, losses, noise and grids as they are written on a command line. Every command parses them here."""

import ast
import inspect
import pkgutil
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from functools import partial
from typing import Any, NamedTuple

from sklearn.base import clone

from pinsvm_cvx import formulations
from pinsvm_cvx.data import further
from pinsvm_cvx.data.datasets import Dataset
from pinsvm_cvx.estimators.base import Model
from pinsvm_cvx.estimators.relative import Relative
from pinsvm_cvx.experiments.running.inputs import named_models
from pinsvm_cvx.experiments.trials.settings import RELATIVE_C, full_name
from pinsvm_cvx.experiments.tuning.lssvm import LSSVM
from pinsvm_cvx.experiments.tuning.nested import Nested
from pinsvm_cvx.formulations import RMM, RRMM, EpsPinSVM, HingeSVM, MarginClassifier, PinSVM
from pinsvm_cvx.losses import Loss
from pinsvm_cvx.losses.lookup import CATALOGUE, as_bad_input, find, from_text, split_settings
from pinsvm_cvx.reporting.latex import Latex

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
_SKLEARN = {"svc": "sklearn.svm.SVC", "svr": "sklearn.svm.SVR"}
_POWER = r"([1-9]\d?)\^([-+]?\d{1,2})"  # as in 2^-5; two digits each keep it within the range of a float


class ParsedModel(NamedTuple):
    label: str  # its name in tables
    model: Any
    given: set[str]  # the parameters that the text sets


def parse_experiment(
    texts: Iterable[str],
    method: str | None,
    grid: list[str],
    budget: str | None,
    folds: int | None,
    scoring: str | None,
) -> tuple[dict[str, Any], list[LSSVM | Nested]]:
    """The models by label, and the stages of their tuning, from the options of `pinsvm compare`."""
    parsed = [parse_model(text) for text in texts]
    models = named_models([(label, model) for label, model, _ in parsed])
    stages = _tuning(method, _grids_by_model(grid, models), budget, folds, scoring)
    for stage in stages:
        replaced = _replaced_parameters(stage, models)
        for label, _, given in parsed:
            if both := given & replaced.get(label, set()):
                raise ValueError(f"the model {label!r} is given a {min(both)} that tuning would replace")
    return models, stages


def _replaced_parameters(stage: LSSVM | Nested, models: dict[str, Any]) -> dict[str, set[str]]:
    """For each tuned model, the parameters whose own values are lost. A relative C multiplies the model's own."""
    if isinstance(stage, LSSVM):
        return {label: {"C", "gamma"} for label in stage.kernels(models)}
    return {
        label: {str(full_name(models[label], key)) for key in plan.grid[0] if key != RELATIVE_C}
        for label, plan in stage.plans(models).items()
    }


def parse_model(text: str) -> ParsedModel:
    """The model for `NAME[,parameter=value...]`. The parameter `name` gives its label, which is otherwise the text."""
    name, settings = _name_and_settings(text)
    label = settings.pop("name", text)
    made, values = _made(name, settings, _find_model)
    if isinstance(made, Loss):
        values = {f"loss__{key}" if key in made.get_params() else key: value for key, value in values.items()}
        made = MarginClassifier(made)
    if not hasattr(made, "set_params"):
        raise TypeError(f"{name} is neither a loss, a declared model nor a scikit-learn estimator")
    model = clone(made).set_params(**values)
    if isinstance(model, Model):
        model.check_parameters()  # a value out of range is bad input, and not a failed trial
    return ParsedModel(label, model, set(values))


def parse_loss(text: str) -> Loss:
    """The loss for `NAME[,parameter=value...]`, where NAME is in the catalogue, a formula, FILE.py:NAME or FILE.py."""
    name, settings = _name_and_settings(text)
    made, values = _made(name, settings, _find_loss)
    if not isinstance(made, Loss):
        raise TypeError(f"{name} is neither a Loss nor a function that returns one")
    return made.set_params(**values) if values else made


def _name_and_settings(text: str) -> tuple[str, dict[str, str]]:
    name, assignments = split_settings(text)
    settings = {}
    for key, value in (assignment(part, "parameter=value") for part in assignments):
        if key in settings:
            raise ValueError(f"{text!r} gives {key} twice")
        settings[key] = value
    return name, settings


def _made(name: str, settings: dict[str, str], lookup: Callable[[str], Any]) -> tuple[Any, dict[str, Any]]:
    """What a name stands for, called if it is a class or a function, and the values that remain to be set on it."""
    values = {key: parse_value(value) for key, value in settings.items()}
    with redirect_stdout(sys.stderr):  # what a user's file prints must not spoil a command's JSON or LaTeX
        made = from_text(name, values) or lookup(name)
    if not (isinstance(made, type | partial) or inspect.isroutine(made)):
        return made, values
    parameters = inspect.signature(made).parameters
    for key in settings.keys() & parameters.keys():
        if isinstance(parameters[key].default, Loss):
            values[key] = parse_loss(settings[key])
    # Where a model is wanted, a key that the signature does not name may be the model's, such as C.
    takes_any = lookup is _find_loss and any(own.kind == own.VAR_KEYWORD for own in parameters.values())
    arguments = {key: value for key, value in values.items() if key in parameters or takes_any}
    with as_bad_input(f"making {name}"), redirect_stdout(sys.stderr):
        made = made(**arguments)
    if isinstance(made, Loss):  # a plain function's arguments are spent, and a family's can be set again
        values = {key: value for key, value in values.items() if key not in arguments or key in made.get_params()}
    return made, values


def _find_loss(name: str) -> Any:
    if (found := find(name)) is None:
        raise ValueError(
            f"unknown loss {name!r}; give one of {', '.join(CATALOGUE)}, a formula in u, or FILE.py:NAME, "
            "with any parameters as in pinball,tau=0.3"
        )
    return found


def _find_model(name: str) -> Any:
    known = MODELS | GALLERY
    if found := (known | {model.__name__: model for model in known.values()}).get(name):
        return found
    if (found := find(name)) is not None:
        return found
    try:
        return pkgutil.resolve_name(name if "." in name else _SKLEARN[name.lower()])
    except (ImportError, AttributeError, ValueError, KeyError):
        raise ValueError(
            f"unknown model {name!r}; give one of {', '.join(known)}, svc, a loss of the catalogue, a formula in u, "
            "a class such as sklearn.tree.DecisionTreeClassifier, or FILE.py:NAME"
        ) from None


def parse_value(text: str) -> Any:
    """A Python literal, "inf", a power such as "2^-3", a spread bound relative to θ such as "50%", or else the text."""
    if power := re.fullmatch(_POWER, text.strip()):
        return float(power[1]) ** int(power[2])
    try:
        return Relative(float(text[:-1]) / 100) if text.endswith("%") else ast.literal_eval(text.strip())
    except (ValueError, SyntaxError):
        return float("inf") if text == "inf" else text


def parse_grid(texts: Iterable[str]) -> dict[str, list[Any]]:
    """`{parameter: values}` from texts such as "C=0.1,1,10" and "C=2^-5..2^5"."""
    grid: dict[str, list[Any]] = {}
    for text in texts:
        name, values = assignment(text, "parameter=value,value")
        first, others = split_settings(values)
        grid.setdefault(name, []).extend(value for part in (first, *others) for value in _values(part))
    return grid


def _values(text: str) -> list[Any]:
    """One value, or all the powers of a range."""
    if ".." not in text:
        return [parse_value(text)]
    ends = re.fullmatch(rf"{_POWER}\.\.{_POWER}", text)
    if not ends or ends[1] != ends[3] or int(ends[2]) > int(ends[4]):
        raise ValueError(f"a range runs upwards between two powers of one base, as in 2^-5..2^5; got {text!r}")
    return [float(ends[1]) ** k for k in range(int(ends[2]), int(ends[4]) + 1)]


def _grids_by_model(texts: list[str], models: dict[str, Any]) -> dict[str, Any]:
    """The common grid; or each model's own, if some texts start with "MODEL:"."""
    owners = [_leading_name(text, models, ":") for text in texts]
    common = parse_grid(text for text, owner in zip(texts, owners, strict=True) if not owner)
    if unknown := [key.rpartition(":")[0] for key in common if ":" in key]:
        raise ValueError(f"the grid names the model {unknown[0]!r}; the models are {', '.join(models)}")
    if not any(owners):
        return common
    grids = Nested(common).grids(models) if common else {}
    for name in filter(None, dict.fromkeys(owners)):
        own = (text.removeprefix(f"{name}:") for text, owner in zip(texts, owners, strict=True) if owner == name)
        grids[name] = grids.get(name, {}) | parse_grid(own)
    return grids


def parse_latex_names(texts: Iterable[str], names: list[str]) -> dict[str, str]:
    """Those of the `names` that texts "NAME=CODE" give as LaTeX."""
    given: dict[str, str] = {}
    for text in texts:
        if not (name := _leading_name(text, names, "=")):
            raise ValueError(f"--latex takes NAME=CODE, with one of the names {', '.join(names)}; got {text!r}")
        given[name] = Latex(text.removeprefix(f"{name}="), name)
    return given


def _leading_name(text: str, names: Iterable[str], sign: str) -> str:
    """The name that the text starts with, before the `sign`; or "". A name may hold that sign, so the longest wins."""
    return max((name for name in names if text.startswith(name + sign)), key=len, default="")


def with_further_data(data: Dataset, row_data: list[str], extra_rows: list[str], reading: dict[str, Any]) -> Dataset:
    """The data set with the data for `fit` that texts "NAME=COLUMN,COLUMN" and "NAME=FILE_OR_CLASS" name."""
    columns = [assignment(text, "NAME=COLUMN") for text in row_data]
    sources = [assignment(text, "NAME=FILE or NAME=CLASS") for text in extra_rows]
    if len(dict(columns + sources)) < len(columns + sources):
        raise ValueError("--row-data and --extra-rows may give each name only once")
    for name, listed in columns:
        data = further.with_row_data(data, name, listed.split(","))
    for name, source in sources:
        data = further.with_extra_rows(data, name, source, **reading)
    return data


def parse_noise(texts: Iterable[str]) -> dict[str, list[Any]]:
    """`{kind: levels}` from texts such as "labels=0,0.1", or "0,0.1" for Gaussian noise."""
    return parse_grid(text if "=" in text else f"gaussian={text}" for text in texts)


def _tuning(
    method: str | None, grid: dict[str, Any], budget: str | None, folds: int | None, scoring: str | None
) -> list[LSSVM | Nested]:
    """The stages of tuning. With "lssvm" and a grid, the nested search starts from what LS-SVM chose."""
    if method not in (None, "none", "nested", "lssvm"):
        raise ValueError(f"unknown tuning {method!r}; choose from none, nested, lssvm")
    options: dict[str, Any] = {"folds": folds} if folds else {}
    stages: list[LSSVM | Nested] = [LSSVM(**options)] if method == "lssvm" else []
    if method == "nested" or (grid and method != "none"):
        return [*stages, Nested(grid or None, budget=parse_value(budget or "None"), scoring=scoring, **options)]
    if scoring:
        raise ValueError("--scoring needs --tuning nested")
    if grid or budget or (folds and not stages):
        raise ValueError("--grid, --budget and --folds need --tuning nested")
    return stages


def assignment(text: str, form: str) -> tuple[str, str]:
    """The two sides of `name=value`. `form` shows a user what was expected."""
    name, _, value = text.partition("=")
    if not (name and value):
        raise ValueError(f"expected {form}, not {text!r}")
    return name.strip(), value

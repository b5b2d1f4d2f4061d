"""From a stored run and its records to the data frames of its trials and searches."""

from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd

from pinsvm_cvx.experiments.store.folder import Record
from pinsvm_cvx.experiments.trials.metrics import BASELINES, SCORES

CELL = ["dataset", "noise", "level"]  # the labels of one row of a table
LABELS = [*CELL, "repeat", "fold", "model"]  # the labels of one trial
# What a stored run may lack, since release 0.1.0 compared only classifiers, and not in folds.
_PROTOCOL_DEFAULTS: Record = {
    "task": "classification",
    "metric": "accuracy",
    "quantile": None,
    "outer_folds": None,
    "latex": {},
}


class Assembled(NamedTuple):
    trials: pd.DataFrame
    searches: pd.DataFrame
    protocol: Record
    outcomes: dict[tuple[Any, ...], Record]


def assembled(run: Record, get: Callable[[str], Record | None]) -> Assembled:
    """The data frames of a stored run. `get` gives the record under a key, or None if there is none yet."""
    rows, tried, outcomes = [], [], {}
    listed_searches = set()  # many trials share one LS-SVM search, which is listed once
    protocol = _PROTOCOL_DEFAULTS | run["protocol"]
    types = _column_types(protocol["task"])
    for trial in ({"fold": 0} | trial for trial in run["trials"]):
        labels = {name: trial[name] for name in LABELS}
        shared = (trial["search"] and get(trial["search"])) or {}
        record = get(trial["key"]) or {"error": shared.get("error", "not run yet")}
        row = labels | {name: record.get(name) for name in types} | {"seed": trial["seed"]}
        if "error" not in record:
            row["tune_seconds"] += shared.get("tune_seconds", 0)
        # A user's measure that is named as one of our columns gets a prefix.
        measures = {f"measure_{k}" if k in row else k: v for k, v in record.get("measures", {}).items()}
        rows.append(row | measures | _prefixed(record.get("chosen", {})))
        outcomes[tuple(labels.values())] = record.get("outcomes", {})
        tried += [labels | _prefixed(score) for score in record.get("scores", ())]
        search = (*(trial[name] for name in CELL), trial["search"])
        if "scores" in shared and search not in listed_searches:
            listed_searches.add(search)
            labels["model"] = f"shared LS-SVM ({shared['kernel']})"
            tried += [labels | _prefixed(score) for score in shared["scores"]]
    trials = pd.DataFrame(rows).astype(types)
    trials.attrs = {"protocol": protocol, "versions": run["versions"]}
    searches = pd.DataFrame(tried, columns=None if tried else [*LABELS, "score"])
    searches["error"] = searches.pop("error") if "error" in searches else None  # always there, and always last
    return Assembled(trials, searches, protocol, outcomes)


def _column_types(kind: str) -> dict[str, str]:
    baselines = [f"{BASELINES[kind][0]}_{name}" for name in SCORES[kind] if name != "auc"]
    return {
        **dict.fromkeys(SCORES[kind], "float"),
        "nonzero": "Int64",
        **dict.fromkeys(["fit_seconds", "tune_seconds"], "float"),
        "certified": "boolean",
        **dict.fromkeys(baselines, "float"),
        **dict.fromkeys(["n_train", "n_test"], "Int64"),
        **dict.fromkeys(["error", "warning"], "object"),
    }


def _prefixed(setting: Record) -> Record:
    return {name if name in ("score", "error") else f"param_{name}": value for name, value in setting.items()}

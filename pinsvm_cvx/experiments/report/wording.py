"""The protocol of a comparison in words."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from pinsvm_cvx.experiments.statistics.analysis import Analysis
from pinsvm_cvx.experiments.trials.metrics import METRICS, Metric
from pinsvm_cvx.reporting.latex import joined

_SCALINGS = {"standard": "standardised", "range": "scaled to a fixed range"}


def _labels_by_dataset(protocol: dict[str, Any]) -> str:
    """The positive or the normal class of each data set, in words."""
    labels = {name: data.get("label") or "the mean over all classes" for name, data in protocol["datasets"].items()}
    if len(set(labels.values())) == 1:
        return next(iter(labels.values()))
    return ", ".join(f"{label} in {name}" for name, label in labels.items())


def class_notes(protocol: dict[str, Any], metric: Metric) -> list[str]:
    """Which class a precision, a recall or an F1 is of."""
    if not metric.is_score or metric.name not in ("f1", "precision", "recall"):
        return []
    is_detection = protocol["task"] == "detection"
    return [f"Positive class: {'the outliers' if is_detection else _labels_by_dataset(protocol)}."]


def scoring_words(scoring: str) -> str:
    return METRICS[scoring].words if scoring in METRICS else scoring.replace("_", " ")


def _ways_of_splitting(protocol: dict[str, Any], splits: Collection[str]) -> str:
    size = protocol["train_size"]
    training_part = f"{100 * size:g}%" if size < 1 else f"{size:.0f}"
    stratified = "" if protocol["task"] == "regression" else "stratified "
    ways = {
        "random": f"{stratified}splits that train on {training_part} of the rows",
        "folds": f"{stratified}{protocol['outer_folds']}-fold cross-validation",
        "fixed": "the given test part",
        "drawn": "fresh samples",
        "unmatched": "samples that may share rows",
        "unmatched folds": f"{protocol['outer_folds']}-fold cross-validation of samples that may share rows",
    }
    return " or ".join(way for key, way in ways.items() if key in splits)


def _data_notes(protocol: dict[str, Any]) -> list[str]:
    """What was done to each data set."""
    datasets, notes = protocol["datasets"], []
    kept = [name for name in datasets if datasets[name]["split"] not in ("folds", "unmatched folds")]
    if protocol["outer_folds"] and kept:
        notes.append(f"Scored on their own test part, and not in folds: {', '.join(kept)}.")
    if protocol["task"] == "detection":
        notes.append(f"Detectors are fitted to the training rows of the normal class: {_labels_by_dataset(protocol)}.")
    return notes + [f"{name}: {note}." for name, data in datasets.items() for note in data["notes"]]


def protocol_notes(protocol: dict[str, Any]) -> list[str]:
    """The protocol in brief, for the foot of a summary."""
    ways = _ways_of_splitting(protocol, {data["split"] for data in protocol["datasets"].values()})
    cap = f", at most {protocol['max_train']} training rows" if protocol["max_train"] else ""
    notes = [
        f"Repeats: {protocol['repeats']}, on {ways}{cap}. Scaling: {protocol['scaling']}. Seed: {protocol['seed']}."
    ]
    shared, nested = protocol["lssvm"], protocol["nested"]
    if shared:
        notes.append(f"C and any RBF width are shared, from {shared['folds']}-fold cross-validation of LS-SVM.")
    if nested:
        tried = ", ".join(f"{name} {plan['budget']} of {plan['settings']}" for name, plan in nested.items())
        notes.append(f"Settings tried by nested {next(iter(nested.values()))['folds']}-fold tuning: {tried}.")
        for parameter in dict.fromkeys(parameter for plan in nested.values() for parameter in plan["grid"]):
            if without := [name for name, plan in nested.items() if parameter not in plan["grid"]]:
                notes.append(f"The search leaves out {parameter} for: {', '.join(without)}.")
    tuned = {*nested, *(shared["models"] if shared else ())}
    if untuned := [name for name in protocol["models"] if name not in tuned]:
        notes.append(f"Not tuned: {', '.join(untuned)}." if tuned else "No tuning: the models are fitted as given.")
    return notes + _data_notes(protocol)


def section_protocol(result: Analysis) -> Iterator[str]:
    """The protocol of the selected trials in whole sentences, for a paper."""
    protocol, trials = result.protocol, result.trials
    models, datasets = list(trials["model"].unique()), trials["dataset"].unique()
    yield joined("We compare ", listed(result, models), f" on {len(datasets)} data set{'s' * (len(datasets) > 1)}.")
    repeats = trials["repeat"].nunique()
    times = "once" if repeats == 1 else f"{repeats} times"
    ways = _ways_of_splitting(protocol, {protocol["datasets"][name]["split"] for name in datasets})
    cap = f", with at most {protocol['max_train']} training rows" if protocol["max_train"] else ""
    yield f"Each is scored {times}, on {ways}{cap}."
    yield "All models get the same splits and the same noise."
    if protocol["scaling"] in _SCALINGS:
        yield f"The features are {_SCALINGS[protocol['scaling']]} with constants from the training part."
    yield from _tuning_sentences(result, models)
    yield from _data_notes(protocol)


def _tuning_sentences(result: Analysis, models: list[str]) -> Iterator[str]:
    lssvm = result.protocol["lssvm"]
    by_lssvm = [name for name in lssvm["models"] if name in models] if lssvm else []
    if by_lssvm:
        start = f"C and any RBF width come from {lssvm['folds']}-fold cross-validation of LS-SVM for "
        yield joined(start, listed(result, by_lssvm), ".")
    plans = {name: plan for name, plan in result.protocol["nested"].items() if name in models}
    if plans:
        first = next(iter(plans.values()))
        criterion = scoring_words(first["scoring"])
        yield f"Parameters are chosen by {first['folds']}-fold cross-validated {criterion} in each training part."
    models_by_search: dict[str, list[str]] = {}
    for name, plan in plans.items():
        models_by_search.setdefault(_search_words(plan), []).append(name)
    for search, names in models_by_search.items():
        yield joined("For ", listed(result, names), f" we try {search}.")
    if untuned := [name for name in models if name not in plans and name not in by_lssvm]:
        yield joined("We do not tune ", listed(result, untuned), ".")


def _search_words(plan: dict[str, Any]) -> str:
    def shown(value: Any) -> str:
        return f"{value:.3g}" if isinstance(value, float) else str(value)

    grid = " and ".join(f"{name} in {{{', '.join(map(shown, values))}}}" for name, values in plan["grid"].items())
    if plan["budget"] == plan["settings"]:
        return grid
    return f"{plan['budget']} of the {plan['settings']} settings, drawn at random, of {grid}"


def listed(result: Analysis, models: Sequence[str]) -> str:
    """The models' names, as in "A, B and C"."""
    parts = [result.name_of(models[0])]
    for k, model in enumerate(models[1:], 2):
        parts += [" and " if k == len(models) else ", ", result.name_of(model)]
    return joined(*parts)

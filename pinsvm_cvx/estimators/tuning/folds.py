"""The settings of a path on several folds, read once for every kernel."""

from __future__ import annotations

from concurrent.futures import CancelledError
from dataclasses import dataclass

import numpy as np

from pinsvm_cvx.estimators.kernel_free import KernelFree
from pinsvm_cvx.estimators.learned import Learned
from pinsvm_cvx.estimators.rowwise import Rowwise, SharedReadings, may_stack
from pinsvm_cvx.estimators.setting import Setting
from pinsvm_cvx.estimators.workspace import Workspace
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.affine import Linear, Selection
from pinsvm_cvx.modeling.form import Form
from pinsvm_cvx.modeling.points import has_few_combinations
from pinsvm_cvx.modeling.sample import Sample
from pinsvm_cvx.runtime.caching import cached_property
from pinsvm_cvx.solvers import Fit


@dataclass(eq=False)
class Fold:
    """Split `number`: its workspace, and the places of its training rows of positive weight among all the rows."""

    number: int
    workspace: Workspace
    rows: Array

    @cached_property
    def sample(self) -> Sample:
        return self.workspace.sample(self.workspace.pairs[0])


@dataclass(eq=False)
class Entry:
    """The setting at a `place` of the path, on the fold at a place among the folds.

    Attributes
    ----------
    source
        What it was read from: the declaration on this fold, or a reading that the folds share.
    forms, rows, intercept
        As in `KernelFree`.
    is_checked
        Whether the declaration has been evaluated at an answer of this reading.
    is_shared
        Whether other folds share this reading.
    """

    place: int
    fold: int
    source: KernelFree | Rowwise
    forms: list[Form]
    rows: list[Linear]
    intercept: tuple[Array, float] | None
    is_checked: bool
    is_shared: bool = False

    def learned(self, fits: list[Fit], setting: Setting, sample: Sample, radius: float, ridge: float) -> Learned:
        """The fitted model. That of a declaration is valid only until the next call, which overwrites its variables."""
        if isinstance(self.source, Rowwise):
            return self.source.learned(setting.parameters, fits[0], sample.signs, sample.rows, radius, ridge)
        self.source.take_the_kernel_of(sample)
        return self.source.learned(fits)


def read_entries(settings: list[Setting], folds: list[Fold], shared: SharedReadings) -> list[Entry]:
    """Those that stacks take. The largest fold is read first, since a shared reading holds for fewer rows."""
    order, entries = sorted(range(len(folds)), key=lambda k: -len(folds[k].rows)), []
    for place, setting in enumerate(settings):
        if not may_stack(setting, folds[0].workspace.kernel):
            continue
        for k in order:
            try:
                entry = _entry(place, k, setting, folds[k].sample, shared)
            except CancelledError:
                raise
            except Exception:  # it needs the kernel; or it has a fault, which its own fit will meet and report
                entry = None
            if entry is None:
                break
            entries.append(entry)
    return entries


def _entry(place: int, fold: int, setting: Setting, sample: Sample, shared: SharedReadings) -> Entry | None:
    from pinsvm_cvx.solvers.native.stacks import takes

    if rowwise := shared.get(setting, sample):
        form, rows = rowwise.on_any_space(sample), Selection((sample.m, sample.m))
        entry = Entry(place, fold, rowwise, [form], [rows], (np.ones(len(form.c)), 0.0), is_checked=True)
    else:
        stated = KernelFree(setting, sample)
        entry = Entry(place, fold, stated, stated.forms, stated.rows, stated.intercept(), is_checked=False)
    for form, rows in zip(entry.forms, entry.rows, strict=True):
        if not (takes(form) and has_few_combinations(rows)):
            return None
        form.check_bounded()
    if isinstance(entry.source, KernelFree):  # only now, since nothing would check the reading of a refused entry
        entry.source.share(shared)
        entry.is_shared = shared.get(setting, sample) is not None
    return entry

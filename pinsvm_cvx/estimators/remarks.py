"""What the user is told about a fit beside its verdict, and the tests of whether its function is constant.

Where the optimal w is zero, the terms of w = Σ λ_i y_i φ(x_i) cancel, and a solver leaves a small w of no meaning.
A small C also gives a small w, but one that is as large as its terms. So each test compares w with its terms, as well
as f with its natural size. `radius`·‖w‖ is about how much f varies over the rows, and `scale` is the factor on ½‖w‖².
"""

from __future__ import annotations

from math import ceil, inf, log10, sqrt
from typing import Any

import numpy as np

from pinsvm_cvx.certificates.certificate import Certificate
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.form import Form
from pinsvm_cvx.modeling.functions import Function
from pinsvm_cvx.runtime.machine import sum_of_squares

# As shares of the natural size of f.
_ERROR_OF_F = 1e-4  # what a fit at the default tol may leave of a variation that should be zero
_NEGLIGIBLE_F = 1e-7  # a tenth of the default tol, so even the sign of a smaller f is not certified
_LAST_DIGITS_OF_F = 1e-14
_VARIATION_PER_TOL = 10  # what a first-order solver leaves of a variation that should be zero, for each unit of tol

_BEYOND_THE_ERROR = 8  # times the error of a level: the least step to which it is rounded

# As shares of the size of w's terms.
_ERROR_OF_W = 1e-3  # the square root of the default tol, since the gap bounds ‖w − w*‖²
_ROUND_OFF_OF_W = 1e-7  # with a kernel, ‖w‖² is what is computed, so ‖w‖ has only half of the digits


def _size_of_terms(certificate: Certificate, radius: float, scale: float) -> float:
    """The ‖w‖ that the terms of w would give if they did not cancel."""
    return radius * sqrt(sum_of_squares(certificate.lam)) / abs(scale)


def is_constant(certificate: Certificate, radius: float, scale: float, unit: float) -> bool:
    """Whether f, whose natural size is `unit`, hardly varies, and the certificate cannot tell w from zero."""
    norm_w = certificate.norm_w or 0.0
    if radius * norm_w > _ERROR_OF_F * unit:
        return False
    terms = _size_of_terms(certificate, radius, scale)
    return norm_w <= _ERROR_OF_W * terms and bool(may_be_zero(norm_w, certificate.distance, terms))


def may_be_zero(norm_w: Any, distance: Any, terms: Any) -> Any:
    """Whether w is within its certified `distance` from the optimum, or within the round-off of its terms, of zero."""
    return norm_w <= np.maximum(distance, _ROUND_OFF_OF_W * terms)


def natural_size(form: Form, certificate: Certificate, radius: float, unit: float) -> float:
    """That of f: `unit`, unless the problem has no targets, as the ν-SVM. Then f is as large as its terms make it."""
    return unit if form.target_size else radius * _size_of_terms(certificate, radius, form.scale) or unit


def rounded(level: float, variation: float, unit: float) -> float:
    """The level of a constant function without the digits that are the fit's error, as its `variation` is.

    Levels that are equal at the optimum, or zero, then come out exactly so, and a rule that compares them is a tie.
    """
    error = max(_NEGLIGIBLE_F * unit, variation)
    return round(level, -ceil(log10(_BEYOND_THE_ERROR * error))) + 0.0  # which turns −0.0 into 0.0


def is_flat(form: Form, certificate: Certificate, radius: float, level: float) -> bool:
    """Whether a classifier's only function, whose mean is `level`, is the constant zero."""
    if not is_constant(certificate, radius, form.scale, 1.0):
        return False
    return rounded(level, radius * (certificate.norm_w or 0.0), 1.0) == 0


def constant_level(
    f: Function, values: Array, c: Array | None, form: Form | None, certificate: Certificate, is_alone: bool
) -> float | None:
    """The one value of f if its w is only the fit's error, and None otherwise.

    f has these `values` at its points, and the multipliers c at the training rows. `form` is None for a cone program,
    and `is_alone` says whether f is the only function of its problem.
    """
    sample = f.basis.sample
    with_norm = form if certificate.norm_w is not None else None
    unit = natural_size(with_norm, certificate, with_norm.radius, sample.unit) if with_norm else sample.unit
    level = float(values.mean()) if f.has_intercept else 0.0  # far from the origin, b holds the error of w·x
    variation = max(float(values.max()) - level, level - float(values.min()))
    if not variation <= _ERROR_OF_F * unit:
        return None
    if not (with_norm and is_constant(certificate, with_norm.radius, with_norm.scale, unit)):
        # Where the certificate has no ‖w‖, or one for several functions together, f is judged by its values.
        if (with_norm and is_alone) or c is None or variation > _VARIATION_PER_TOL * certificate.tol * unit:
            return None
        terms = f.basis.space.radii[f.has_intercept] ** 2 * sqrt(sum_of_squares(c)) / abs(form.scale if form else 1.0)
        if variation > _ERROR_OF_F * terms:
            return None
    without_error = rounded(level, variation, unit)
    is_regression = sample.rule_columns is None  # which takes no sign, and has use for every digit
    return level if is_regression and without_error else without_error


def is_round_off(form: Form, certificate: Certificate) -> bool:
    """Whether w is zero beyond doubt. This is stricter than `is_constant`, since a fit may be refused because of it."""
    norm_w = certificate.norm_w or 0.0
    if not form.has_a_norm or form.radius * norm_w > _NEGLIGIBLE_F * (form.target_size or inf):
        return False
    return norm_w <= _ROUND_OFF_OF_W * _size_of_terms(certificate, form.radius, form.scale)


def remarks_on(form: Form, certificate: Certificate, radius: float) -> list[str]:
    """What a user should know of a model of one function, whose rows are the training rows and have this radius."""
    remarks, unit = [], form.target_size or natural_size(form, certificate, radius, 1.0)
    is_lost_in_b = radius * (certificate.norm_w or 0.0) <= _LAST_DIGITS_OF_F * unit
    if is_lost_in_b or is_constant(certificate, radius, form.scale, unit):
        remarks.append("The model is constant: w = 0, so f has one value everywhere.")
    low, high = form.L.single.domain if form.L.single and not np.ndim(form.e) else (-inf, inf)
    if high < inf and np.isclose(form.e - low, high - form.e):  # the domain is a spread bound |f| ≤ R
        R, theta = high - form.e, float(np.abs(form.e - certificate.u).max())
        if theta < R * (1 - _ERROR_OF_F):
            remarks.append(f"R = {R:g} does not bind: max |f| is {theta:.4g}.")
    return remarks


def rule_remarks(values: Array, unit: float) -> list[str]:
    """The same for any other model. Its rule need not have a w, so it is judged by its values on training rows."""
    if len(values) > 1 and np.ptp(values, axis=0).max() <= _NEGLIGIBLE_F * unit:
        return ["The model is constant: its rule has one value on the training rows."]
    return []


def ridge_remarks(ridge: float) -> list[str]:
    sentence = (
        "The entries of the kernel matrix are rounded, which leaves it slightly indefinite. The fit and this "
        f"certificate are for that matrix with {ridge:.1e} added to its diagonal."
    )
    return [sentence] if ridge else []

"""What the user is told about a fit beside its verdict, and the tests of whether its function is constant.

Where the optimal w is zero, the terms of w = Σ λ_i y_i φ(x_i) cancel, and a solver leaves a small w of no meaning.
A small C also gives a small w, but one that is as large as its terms. So each test compares w with its terms, as well
as f with its natural size. `radius`·‖w‖ is about how much f varies over the rows, and `scale` is the factor on ½‖w‖².
"""

from __future__ import annotations

from math import inf, sqrt
from typing import Any

import numpy as np

from pinsvm_cvx.certificates.certificate import Certificate
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.form import Form
from pinsvm_cvx.runtime.machine import sum_of_squares

# As shares of the natural size of f.
_ERROR_OF_F = 1e-4  # what a fit at the default tol may leave of a variation that should be zero
_NEGLIGIBLE_F = 1e-7  # a tenth of the default tol, so even the sign of a smaller f is not certified
_LAST_DIGITS_OF_F = 1e-14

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


def is_flat(certificate: Certificate, radius: float, scale: float, level: float, unit: float = 1.0) -> bool:
    """Whether f, whose mean is `level`, is the constant zero.

    The model must then predict without w, whose signs would pass for classes.
    """
    is_near_zero = max(radius * (certificate.norm_w or 0.0), abs(level)) <= _NEGLIGIBLE_F * unit
    return is_near_zero and is_constant(certificate, radius, scale, unit)


def is_round_off(form: Form, certificate: Certificate) -> bool:
    """Whether w is zero beyond doubt. This is stricter than `is_constant`, since a fit may be refused because of it."""
    norm_w = certificate.norm_w or 0.0
    if not form.has_a_norm or form.radius * norm_w > _NEGLIGIBLE_F * (form.target_size or inf):
        return False
    return norm_w <= _ROUND_OFF_OF_W * _size_of_terms(certificate, form.radius, form.scale)


def remarks_on(form: Form, certificate: Certificate, radius: float) -> list[str]:
    """What a user should know of a model of one function, whose rows are the training rows and have this radius."""
    remarks, unit = [], form.target_size or 1.0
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

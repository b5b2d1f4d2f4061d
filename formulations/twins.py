"""Classifiers with a function for each class: f1 for the positive rows A, and f2 for the negative rows B.

The two problems share no variable, so they are solved and certified apart.
"""

import cvxpy as cp

from pinsvm_cvx.estimators.models import classifier
from pinsvm_cvx.formulations.common import HINGE, checked_loss, expansions
from pinsvm_cvx.runtime.arguments import number


def _for_each_plane(names, first, second, **limits):
    """The parameter of f1, and that of f2, which is the same unless it is given."""
    first = number(names[0], first, **limits)
    return first, first if second is None else number(names[1], second, **limits)


@classifier
def TwinSVM(H, X, y, c1=1.0, c2=None, c3=2**-7, c4=None, loss=HINGE, basis=None, random_state=0, *, sample_weight):
    """The twin SVM of Jayadeva, Khemchandani and Chandra (2007), with the penalty of Shao et al. (2011).

        min ½ Σ_A f1² + c₁ Σ_B L(1 + f1) + (c₃/2)(‖w1‖² + b1²)
        min ½ Σ_B f2² + c₂ Σ_A L(1 − f2) + (c₄/2)(‖w2‖² + b2²)

    With a kernel other than the linear one, f(x) = Σ w_j K(x, x_j) + b. A row goes to the class of the nearer plane.
    The least-squares loss gives LSTSVM, and the pinball losses give the twins of Tanveer et al. (2019).

    Parameters
    ----------
    c1, c2 : float
        The weights of the loss. c2 is c1 unless it is given.
    c3, c4 : float
        The weights of the penalty, which are positive. c4 is c3 unless it is given.
    loss : Loss
        L, the hinge by default.
    basis : int or float, optional
        The number or the share of the rows that are drawn as the x_j. By default all rows are.
    random_state : int
        The seed of that draw.
    """
    c = _for_each_plane(("c1", "c2"), c1, c2, above=0)
    ridge = _for_each_plane(("c3", "c4"), c3, c4, above=0)
    loss = checked_loss(loss)
    (f1, norm1_squared), (f2, norm2_squared) = expansions(H, ["f1", "f2"], X, sample_weight, basis, random_state)
    cost = 0
    for k, (f, norm_squared, sign) in enumerate([(f1, norm1_squared, 1), (f2, norm2_squared, -1)]):
        own, other = y == sign, y != sign
        cost += sample_weight[own] @ cp.square(f(X)[own]) / 2
        cost += c[k] * sample_weight[other] @ loss(1 + sign * f(X)[other])
        cost += ridge[k] / 2 * (norm_squared + cp.square(f.b))
    return cp.Problem(cp.Minimize(cost)), lambda Z: cp.abs(f2(Z)) / f2.norm() - cp.abs(f1(Z)) / f1.norm()


@classifier(class_weight=False)
def TwinParametricSVM(H, X, y, c1=1.0, c2=None, nu1=0.5, nu2=None, loss=HINGE, *, sample_weight):
    """The twin parametric-margin SVM of Peng (2011), TPMSVM.

        min ½‖w1‖² + ν₁ mean_B f1 + c₁ mean_A L(−f1)
        min ½‖w2‖² − ν₂ mean_A f2 + c₂ mean_B L(f2)

    Each plane bounds its own class. The rule is f1/‖w1‖ + f2/‖w2‖. The pinball loss gives the Pin-TSVM of Xu, Yang
    and Pan (2017). Since each class enters by its mean, the model has no class weights.

    Parameters
    ----------
    c1, c2 : float
        The weights of the loss. c2 is c1 unless it is given.
    nu1, nu2 : float
        They are positive, and nu2 is nu1 unless it is given. With the hinge, at most the share ν/c of a class lies
        beyond its plane, and ν > c is unbounded. If ν/c is too small for classes that overlap, w is zero.
    loss : Loss
        L, the hinge by default.
    """
    c = _for_each_plane(("c1", "c2"), c1, c2, above=0)
    nu = _for_each_plane(("nu1", "nu2"), nu1, nu2, above=0)
    loss = checked_loss(loss)
    f1, f2 = H.function("f1"), H.function("f2")

    def mean(values, rows):
        return sample_weight[rows] / sample_weight[rows].sum() @ values

    cost = 0

    for k, (f, sign) in enumerate(((f1, 1), (f2, -1))):
        own, other = y == sign, y != sign
        cost += cp.sum_squares(f.w) / 2 + sign * nu[k] * mean(f(X)[other], other)
        cost += c[k] * mean(loss(-sign * f(X)[own]), own)
    return cp.Problem(cp.Minimize(cost)), lambda Z: f1(Z) / f1.norm() + f2(Z) / f2.norm()


@classifier
def NPSVM(H, X, y, C1=1.0, C2=1.0, C3=None, C4=None, epsilon=0.1, loss=HINGE, *, sample_weight):
    """The nonparallel SVM of Tian, Qi, Ju, Shi and Liu (2014).

        min ½‖w1‖² + C₁ Σ_A max(|f1| − ε, 0) + C₂ Σ_B L(1 + f1)
        min ½‖w2‖² + C₃ Σ_B max(|f2| − ε, 0) + C₄ Σ_A L(1 − f2)

    A row goes to the class whose |f| is the smaller.

    Parameters
    ----------
    C1, C3 : float
        The weights of a plane's own class. C3 is C1 unless it is given.
    C2, C4 : float
        The weights of the other class. C4 is C2 unless it is given.
    epsilon : float
        The half-width of the band that holds a plane's own class. It is not negative.
    loss : Loss
        L, the hinge by default.
    """
    C_own = _for_each_plane(("C1", "C3"), C1, C3, above=0)
    C_other = _for_each_plane(("C2", "C4"), C2, C4, above=0)
    epsilon, loss = number("epsilon", epsilon, least=0), checked_loss(loss)
    f1, f2 = H.function("f1"), H.function("f2")
    cost = 0
    for k, (f, sign) in enumerate(((f1, 1), (f2, -1))):
        own, other = y == sign, y != sign
        cost += cp.sum_squares(f.w) / 2 + C_own[k] * sample_weight[own] @ cp.pos(cp.abs(f(X)[own]) - epsilon)
        cost += C_other[k] * sample_weight[other] @ loss(1 + sign * f(X)[other])
    return cp.Problem(cp.Minimize(cost)), lambda Z: cp.abs(f2(Z)) - cp.abs(f1(Z))

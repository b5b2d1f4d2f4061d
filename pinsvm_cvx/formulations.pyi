# Written by `make stubs` (python -m tools.stubs) from the declarations in formulations/. Do not edit.

from collections.abc import Callable, Sequence
from typing import Any, Self

from numpy.typing import NDArray

from pinsvm_cvx.estimators.kinds import Classifier, Detector, Regressor
from pinsvm_cvx.estimators.relative import Relative
from pinsvm_cvx.losses import Loss

__all__: list[str]
__path__: list[str]

class CrammerSingerSVM(Classifier):
    r"""The multiclass SVM of Crammer and Singer (2001). It has a function for each class, and no intercepts.

        min ½ Σ_k ‖w_k‖² + Σ C_i ξ_i    s.t. ξ_i ≥ [k ≠ y_i] + f_k(x_i) − f_{y_i}(x_i) for each class k

    A row goes to the class whose f_k is the largest.

    Parameters
    ----------
    C : float
        The weight of the loss.
    """
    def __init__(
        self, C: float = 1.0, *, kernel: str | Callable[..., Any] = 'rbf', gamma: float | str = 'scale',
        degree: int = 3, coef0: float = 0.0, class_weight: dict[Any, Any] | str | None = None,
        fit_intercept: bool = True, solver: str = 'auto', form: str = 'auto', tol: float = 1e-06,
        max_iter: int | None = None, solver_options: dict[Any, Any] | None = None, cache_size: float = 1024,
        warm_start: bool = False, verbose: bool = False,
    ) -> None: ...
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None,
    ) -> Self: ...

class ElasticNetSVM(Classifier):
    r"""The SVM of Wang, Zhu and Zou (2006), The Doubly Regularized Support Vector Machine.

        min λ₁‖w‖₁ + (λ₂/2)‖w‖² + mean L(u_i)

    With l2=0 it is that of Zhu, Rosset, Hastie and Tibshirani (2003), 1-norm Support Vector Machines. With the linear
    kernel it selects features. With another, f(x) = Σ w_j K(x, x_j) + b, and it selects rows.

    Parameters
    ----------
    l1, l2 : float
        λ₁ and λ₂. Neither is negative, and one is positive.
    loss : Loss
        L, the hinge by default.
    basis : int or float, optional
        The number or the share of the rows that are drawn as the x_j. By default all rows are.
    random_state : int
        The seed of that draw.
    """
    def __init__(
        self, l1: float = 0.01, l2: float = 0.01, loss: Loss = ..., basis: int | float | None = None,
        random_state: int = 0, *, kernel: str | Callable[..., Any] = 'rbf', gamma: float | str = 'scale',
        degree: int = 3, coef0: float = 0.0, class_weight: dict[Any, Any] | str | None = None,
        fit_intercept: bool = True, solver: str = 'auto', form: str = 'auto', tol: float = 1e-06,
        max_iter: int | None = None, solver_options: dict[Any, Any] | None = None, cache_size: float = 1024,
        warm_start: bool = False, verbose: bool = False, decision_function_shape: str = 'ovr',
        break_ties: bool = False,
    ) -> None: ...
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None,
    ) -> Self: ...

class EpsPinSVM(Classifier):
    r"""The SVM with the loss max(u − ε, 0, −τu − ε).

        min ½‖w‖² + Σ C_i ξ_i    s.t. ξ ≥ u − ε, ξ ≥ −τu − ε, ξ ≥ 0

    Parameters
    ----------
    C : float
        The weight of the loss. inf asks for a hard margin.
    tau, epsilon : float
        Neither is negative. The loss is zero on [−ε/τ, ε].
    """
    def __init__(
        self, C: float = 1.0, tau: float = 0.5, epsilon: float = 0.1, *, kernel: str | Callable[..., Any] = 'rbf',
        gamma: float | str = 'scale', degree: int = 3, coef0: float = 0.0,
        class_weight: dict[Any, Any] | str | None = None, fit_intercept: bool = True, solver: str = 'auto',
        form: str = 'auto', tol: float = 1e-06, max_iter: int | None = None,
        solver_options: dict[Any, Any] | None = None, cache_size: float = 1024, warm_start: bool = False,
        verbose: bool = False, decision_function_shape: str = 'ovr', break_ties: bool = False,
    ) -> None: ...
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None,
    ) -> Self: ...

class EpsSVR(Regressor):
    r"""The ε-SVR of Vapnik (1995), The Nature of Statistical Learning Theory.

        min ½‖w‖² + Σ C_i [L(r_i − ε) + L(−r_i − ε)]

    With the hinge, the bracket is max(|r_i| − ε, 0), as in scikit-learn's SVR.

    Parameters
    ----------
    C : float
        The weight of the loss.
    epsilon : float
        The tube's half-width, which is not negative.
    loss : Loss
        L, the hinge by default.
    """
    def __init__(
        self, C: float = 1.0, epsilon: float = 0.1, loss: Loss = ..., *, kernel: str | Callable[..., Any] = 'rbf',
        gamma: float | str = 'scale', degree: int = 3, coef0: float = 0.0, fit_intercept: bool = True,
        solver: str = 'auto', form: str = 'auto', tol: float = 1e-06, max_iter: int | None = None,
        solver_options: dict[Any, Any] | None = None, cache_size: float = 1024, warm_start: bool = False,
        verbose: bool = False,
    ) -> None: ...
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None,
    ) -> Self: ...

class FairSVM(Classifier):
    r"""The SVM of Zafar, Valera, Gomez Rodriguez and Gummadi (2017), Fairness Constraints.

        min ½‖w‖² + Σ C_i L(u_i)    s.t. |mean (z_i − mean z) f_i| ≤ c for each sensitive feature z

    Give the sensitive features as ``fit(X, y, sensitive=...)``, a vector or a column for each, or name `columns`.

    Parameters
    ----------
    C : float
        The weight of the loss.
    bound : float
        c, the largest covariance, which is not negative.
    columns : int or list of int, optional
        The columns of X that are sensitive. They remain features of f, whereas the data `sensitive` does not.
    loss : Loss
        L, the hinge by default.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> X, y = ps.experiments.synthetic.data1(m=40)
    >>> ps.FairSVM(bound=0.1).fit(X, y, sensitive=X[:, 0] > 0).certificate_.ok
    True
    """
    def __init__(
        self, C: float = 1.0, bound: float = 0.05, columns: int | Sequence[int] | NDArray[Any] | None = None,
        loss: Loss = ..., *, kernel: str | Callable[..., Any] = 'rbf', gamma: float | str = 'scale', degree: int = 3,
        coef0: float = 0.0, class_weight: dict[Any, Any] | str | None = None, fit_intercept: bool = True,
        solver: str = 'auto', form: str = 'auto', tol: float = 1e-06, max_iter: int | None = None,
        solver_options: dict[Any, Any] | None = None, cache_size: float = 1024, warm_start: bool = False,
        verbose: bool = False, decision_function_shape: str = 'ovr', break_ties: bool = False,
    ) -> None: ...
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, sensitive: Any = None,
    ) -> Self: ...

class HingeSVM(Classifier):
    r"""The hinge SVM.

        min ½‖w‖² + Σ C_i ξ_i    s.t. ξ ≥ u, ξ ≥ 0

    Parameters
    ----------
    C : float
        The weight of the loss. inf asks for a hard margin.
    """
    def __init__(
        self, C: float = 1.0, *, kernel: str | Callable[..., Any] = 'rbf', gamma: float | str = 'scale',
        degree: int = 3, coef0: float = 0.0, class_weight: dict[Any, Any] | str | None = None,
        fit_intercept: bool = True, solver: str = 'auto', form: str = 'auto', tol: float = 1e-06,
        max_iter: int | None = None, solver_options: dict[Any, Any] | None = None, cache_size: float = 1024,
        warm_start: bool = False, verbose: bool = False, decision_function_shape: str = 'ovr',
        break_ties: bool = False,
    ) -> None: ...
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None,
    ) -> Self: ...

class LDM(Classifier):
    r"""The model of Zhang and Zhou (2014), Large Margin Distribution Machine. It has no intercept.

        min ½‖w‖² + λ₁v − λ₂g + Σ C_i L(u_i),    g = mean y_i f_i,    v = 2 mean (y_i f_i − g)²

    Parameters
    ----------
    C : float
        The weight of the loss.
    lambda1, lambda2 : float
        The weights of the margins' variance and of their mean. Neither is negative.
    loss : Loss
        L, the hinge by default.
    """
    def __init__(
        self, C: float = 1.0, lambda1: float = 1.0, lambda2: float = 1.0, loss: Loss = ..., *,
        kernel: str | Callable[..., Any] = 'rbf', gamma: float | str = 'scale', degree: int = 3, coef0: float = 0.0,
        class_weight: dict[Any, Any] | str | None = None, fit_intercept: bool = True, solver: str = 'auto',
        form: str = 'auto', tol: float = 1e-06, max_iter: int | None = None,
        solver_options: dict[Any, Any] | None = None, cache_size: float = 1024, warm_start: bool = False,
        verbose: bool = False, decision_function_shape: str = 'ovr', break_ties: bool = False,
    ) -> None: ...
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None,
    ) -> Self: ...

class LaplacianSVM(Classifier):
    r"""The Laplacian SVM of Belkin, Niyogi and Sindhwani (2006), Manifold Regularization.

        min mean L(u_i) + γ_A‖w‖² + (γ_I/n²) Σ_{i~j} (f_i − f_j)²

    The sum is FᵀΛF for the Laplacian Λ of a graph on all n rows, labelled or not. It joins two rows if either is
    among the other's nearest in Euclidean distance. Give the rows without a label as ``fit(X, y, unlabelled=...)``;
    if there are none, the graph is that of X. The model takes no weights, since a repeated row would change the graph.

    Parameters
    ----------
    gamma_A : float
        The weight of the norm, which is positive.
    gamma_I : float
        The weight of the graph, which is not negative.
    n_neighbors : int
        How many nearest rows each row is joined to.
    loss : Loss
        L, the hinge by default.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> X, y = ps.experiments.synthetic.data1(m=40)
    >>> ps.LaplacianSVM().fit(X[:10], y[:10], unlabelled=X[10:]).certificate_.ok
    True
    """
    def __init__(
        self, gamma_A: float = 0.005, gamma_I: float = 1.0, n_neighbors: int = 6, loss: Loss = ..., *,
        kernel: str | Callable[..., Any] = 'rbf', gamma: float | str = 'scale', degree: int = 3, coef0: float = 0.0,
        fit_intercept: bool = True, solver: str = 'auto', form: str = 'auto', tol: float = 1e-06,
        max_iter: int | None = None, solver_options: dict[Any, Any] | None = None, cache_size: float = 1024,
        warm_start: bool = False, verbose: bool = False, decision_function_shape: str = 'ovr',
        break_ties: bool = False,
    ) -> None: ...
    def fit(
        self, X: Any, y: Any, *, unlabelled: Any = None,
    ) -> Self: ...

class MarginClassifier(Classifier):
    r"""The classifier of any loss L, with the spread of f bounded if R is given.

        min ½‖w‖² + Σ C_i L(u_i)    s.t. −R ≤ f ≤ R

    Parameters
    ----------
    loss : Loss
        Its own parameters are set and searched as ``loss__name``.
    C : float
        The weight of the loss. inf asks for a hard margin.
    R : float or Relative
        The bound on |f| over the training rows. inf or None is no bound.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> X, y = ps.experiments.synthetic.data1(m=40)
    >>> ps.MarginClassifier(ps.losses.huber_pinball(), C=10).fit(X, y).certificate_.ok
    True
    """
    def __init__(
        self, loss: Loss, C: float = 1.0, R: float | Relative | None = None, *,
        kernel: str | Callable[..., Any] = 'rbf', gamma: float | str = 'scale', degree: int = 3, coef0: float = 0.0,
        class_weight: dict[Any, Any] | str | None = None, fit_intercept: bool = True, solver: str = 'auto',
        form: str = 'auto', tol: float = 1e-06, max_iter: int | None = None,
        solver_options: dict[Any, Any] | None = None, cache_size: float = 1024, warm_start: bool = False,
        verbose: bool = False, decision_function_shape: str = 'ovr', break_ties: bool = False,
    ) -> None: ...
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None,
    ) -> Self: ...

class NPSVM(Classifier):
    r"""The nonparallel SVM of Tian, Qi, Ju, Shi and Liu (2014).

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
    def __init__(
        self, C1: float = 1.0, C2: float = 1.0, C3: float | None = None, C4: float | None = None, epsilon: float = 0.1,
        loss: Loss = ..., *, kernel: str | Callable[..., Any] = 'rbf', gamma: float | str = 'scale', degree: int = 3,
        coef0: float = 0.0, class_weight: dict[Any, Any] | str | None = None, fit_intercept: bool = True,
        solver: str = 'auto', form: str = 'auto', tol: float = 1e-06, max_iter: int | None = None,
        solver_options: dict[Any, Any] | None = None, cache_size: float = 1024, warm_start: bool = False,
        verbose: bool = False, decision_function_shape: str = 'ovr', break_ties: bool = False,
    ) -> None: ...
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None,
    ) -> Self: ...

class NonCrossingQuantiles(Regressor):
    r"""Several quantiles that keep their order on the training rows: Takeuchi, Le, Sears and Smola (2006).

        min Σ_k [½‖w_k‖² + Σ_i C_i max(q_k r_ki, (q_k − 1) r_ki)]    s.t. f_k(x_i) ≤ f_k+1(x_i),    r_k = y − f_k

    `predict` gives the quantile nearest the median. ``functions_`` has them all, in order, as "f0", "f1" and so on.

    Parameters
    ----------
    C : float
        The weight of the loss.
    quantiles : sequence of float
        The levels q_k, which increase within (0, 1).
    """
    def __init__(
        self, C: float = 1.0, quantiles: Sequence[float] | NDArray[Any] = (0.1, 0.5, 0.9), *,
        kernel: str | Callable[..., Any] = 'rbf', gamma: float | str = 'scale', degree: int = 3, coef0: float = 0.0,
        fit_intercept: bool = True, solver: str = 'auto', form: str = 'auto', tol: float = 1e-06,
        max_iter: int | None = None, solver_options: dict[Any, Any] | None = None, cache_size: float = 1024,
        warm_start: bool = False, verbose: bool = False,
    ) -> None: ...
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None,
    ) -> Self: ...

class NuSVM(Classifier):
    r"""The ν-SVM of Schölkopf, Smola, Williamson and Bartlett (2000), New Support Vector Algorithms.

        min ½‖w‖² − νρ + mean L(ρ − y_i f_i)    s.t. ρ ≥ 0

    The decision function of scikit-learn's NuSVC is f/ρ, and ρ is ``values_["rho"]``. Like LIBSVM's ν-SVM, it has no
    class weights, since they would change which ν have a solution. It takes `sample_weight`.

    Parameters
    ----------
    nu : float
        In (0, 1]. With the hinge, at most this share of the rows lies inside the margin, and at least this share are
        support vectors. Above twice the smaller class's share of the weight, the problem is unbounded.
    loss : Loss
        L, the hinge by default.
    """
    def __init__(
        self, nu: float = 0.5, loss: Loss = ..., *, kernel: str | Callable[..., Any] = 'rbf',
        gamma: float | str = 'scale', degree: int = 3, coef0: float = 0.0, fit_intercept: bool = True,
        solver: str = 'auto', form: str = 'auto', tol: float = 1e-06, max_iter: int | None = None,
        solver_options: dict[Any, Any] | None = None, cache_size: float = 1024, warm_start: bool = False,
        verbose: bool = False, decision_function_shape: str = 'ovr', break_ties: bool = False,
    ) -> None: ...
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None,
    ) -> Self: ...

class NuSVR(Regressor):
    r"""The ν-SVR of Schölkopf, Smola, Williamson and Bartlett (2000), New Support Vector Algorithms.

        min ½‖w‖² + C (νε + mean [L(r_i − ε) + L(−r_i − ε)])    s.t. ε ≥ 0

    The tube's half-width is a variable, ``values_["epsilon"]``.

    Parameters
    ----------
    C : float
        The weight of the mean loss. The C of scikit-learn's NuSVR is this one divided by the number of rows.
    nu : float
        In (0, 1]. With the hinge, at most this share of the rows lies outside the tube.
    loss : Loss
        L, the hinge by default.
    """
    def __init__(
        self, C: float = 100.0, nu: float = 0.5, loss: Loss = ..., *, kernel: str | Callable[..., Any] = 'rbf',
        gamma: float | str = 'scale', degree: int = 3, coef0: float = 0.0, fit_intercept: bool = True,
        solver: str = 'auto', form: str = 'auto', tol: float = 1e-06, max_iter: int | None = None,
        solver_options: dict[Any, Any] | None = None, cache_size: float = 1024, warm_start: bool = False,
        verbose: bool = False,
    ) -> None: ...
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None,
    ) -> Self: ...

class OneClassSVM(Detector):
    r"""The one-class SVM of Schölkopf et al. (2001), Estimating the Support of a High-Dimensional Distribution.

        min ½‖w‖² − ρ + (1/ν) mean L(ρ − w·φ(x_i))

    The rule is w·φ(x) − ρ. That of scikit-learn's OneClassSVM is νm times as large.

    Parameters
    ----------
    nu : float
        In (0, 1]. With the hinge, at most this share of the rows are outliers, and at least this share are support
        vectors.
    loss : Loss
        L, the hinge by default.
    """
    def __init__(
        self, nu: float = 0.5, loss: Loss = ..., *, kernel: str | Callable[..., Any] = 'rbf',
        gamma: float | str = 'scale', degree: int = 3, coef0: float = 0.0, fit_intercept: bool = True,
        solver: str = 'auto', form: str = 'auto', tol: float = 1e-06, max_iter: int | None = None,
        solver_options: dict[Any, Any] | None = None, cache_size: float = 1024, warm_start: bool = False,
        verbose: bool = False,
    ) -> None: ...
    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None,
    ) -> Self: ...

class PinSVM(Classifier):
    r"""The SVM with the pinball loss max(u, −τu).

        min ½‖w‖² + Σ C_i ξ_i    s.t. ξ ≥ u, ξ ≥ −τu

    Parameters
    ----------
    C : float
        The weight of the loss. inf asks for a hard margin.
    tau : float
        At least −1. Below zero, |τ| may not exceed the smaller class total of C_i over the larger.
    """
    def __init__(
        self, C: float = 1.0, tau: float = 0.5, *, kernel: str | Callable[..., Any] = 'rbf',
        gamma: float | str = 'scale', degree: int = 3, coef0: float = 0.0,
        class_weight: dict[Any, Any] | str | None = None, fit_intercept: bool = True, solver: str = 'auto',
        form: str = 'auto', tol: float = 1e-06, max_iter: int | None = None,
        solver_options: dict[Any, Any] | None = None, cache_size: float = 1024, warm_start: bool = False,
        verbose: bool = False, decision_function_shape: str = 'ovr', break_ties: bool = False,
    ) -> None: ...
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None,
    ) -> Self: ...

class QuantileSVR(Regressor):
    r"""The kernel quantile regression of Takeuchi, Le, Sears and Smola (2006), Nonparametric Quantile Estimation.

        min ½‖w‖² + Σ C_i max(q r_i, (q − 1) r_i),    r = y − f

    Parameters
    ----------
    C : float
        The weight of the loss.
    q : float
        In (0, 1). At most this share of the rows lies below f, and at most 1 − q above.
    """
    def __init__(
        self, C: float = 1.0, q: float = 0.5, *, kernel: str | Callable[..., Any] = 'rbf',
        gamma: float | str = 'scale', degree: int = 3, coef0: float = 0.0, fit_intercept: bool = True,
        solver: str = 'auto', form: str = 'auto', tol: float = 1e-06, max_iter: int | None = None,
        solver_options: dict[Any, Any] | None = None, cache_size: float = 1024, warm_start: bool = False,
        verbose: bool = False,
    ) -> None: ...
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None,
    ) -> Self: ...

class RMM(Classifier):
    r"""The relative margin machine: the hinge SVM with the spread of f bounded by R.

        min ½‖w‖² + Σ C_i ξ_i    s.t. ξ ≥ u, ξ ≥ 0, −R ≤ f ≤ R

    Parameters
    ----------
    C : float
        The weight of the loss. inf asks for a hard margin.
    R : float or Relative
        The bound on |f| over the training rows. inf or None is no bound.
    """
    def __init__(
        self, C: float = 1.0, R: float | Relative = 2.0, *, kernel: str | Callable[..., Any] = 'rbf',
        gamma: float | str = 'scale', degree: int = 3, coef0: float = 0.0,
        class_weight: dict[Any, Any] | str | None = None, fit_intercept: bool = True, solver: str = 'auto',
        form: str = 'auto', tol: float = 1e-06, max_iter: int | None = None,
        solver_options: dict[Any, Any] | None = None, cache_size: float = 1024, warm_start: bool = False,
        verbose: bool = False, decision_function_shape: str = 'ovr', break_ties: bool = False,
    ) -> None: ...
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None,
    ) -> Self: ...

class RRMM(Classifier):
    r"""The robust relative margin machine: the pin-SVM with the spread of f bounded by R.

        min ½‖w‖² + Σ C_i ξ_i    s.t. ξ ≥ u, ξ ≥ −τu, −R ≤ f ≤ R

    Parameters
    ----------
    C : float
        The weight of the loss. inf asks for a hard margin.
    tau : float
        At least −1.
    R : float or Relative
        The bound on |f| over the training rows. inf or None is no bound.
    """
    def __init__(
        self, C: float = 1.0, tau: float = 0.5, R: float | Relative = 2.0, *, kernel: str | Callable[..., Any] = 'rbf',
        gamma: float | str = 'scale', degree: int = 3, coef0: float = 0.0,
        class_weight: dict[Any, Any] | str | None = None, fit_intercept: bool = True, solver: str = 'auto',
        form: str = 'auto', tol: float = 1e-06, max_iter: int | None = None,
        solver_options: dict[Any, Any] | None = None, cache_size: float = 1024, warm_start: bool = False,
        verbose: bool = False, decision_function_shape: str = 'ovr', break_ties: bool = False,
    ) -> None: ...
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None,
    ) -> Self: ...

class RobustSVM(Classifier):
    r"""The robust SVM of Shivaswamy, Bhattacharyya and Smola (2006), for balls, and with a penalty on ‖w‖.

        min ½‖w‖² + Σ C_i max L(u_i ± δ_i‖w‖)

    Each row moves to the worst point of its ball. For a loss that never falls, such as the hinge, the sign is +.

    Parameters
    ----------
    C : float
        The weight of the loss.
    delta : float
        Each δ_i, which is not negative. ``fit(X, y, uncertainty=...)`` multiplies it by a factor for each row.
    loss : Loss
        L, the hinge by default. It must be convex.
    """
    def __init__(
        self, C: float = 1.0, delta: float = 0.1, loss: Loss = ..., *, kernel: str | Callable[..., Any] = 'rbf',
        gamma: float | str = 'scale', degree: int = 3, coef0: float = 0.0,
        class_weight: dict[Any, Any] | str | None = None, fit_intercept: bool = True, solver: str = 'auto',
        form: str = 'auto', tol: float = 1e-06, max_iter: int | None = None,
        solver_options: dict[Any, Any] | None = None, cache_size: float = 1024, warm_start: bool = False,
        verbose: bool = False, decision_function_shape: str = 'ovr', break_ties: bool = False,
    ) -> None: ...
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, uncertainty: Any = None,
    ) -> Self: ...

class SVDD(Detector):
    r"""The smallest ball that holds most rows: Tax and Duin (2004), Support Vector Data Description.

        min r² + (1/ν) mean L(‖φ(x_i) − w‖² − r²)

    This is convex in the centre w and ρ = (‖w‖² − r²)/2. The rule is r² − ‖φ(x) − w‖², which needs K(x, x), so the
    kernel cannot be precomputed.

    Parameters
    ----------
    nu : float
        In (0, 1]. The paper's C is 1/(νm). With the hinge, at most this share of the rows lies outside the ball.
    loss : Loss
        L, the hinge by default.
    """
    def __init__(
        self, nu: float = 0.5, loss: Loss = ..., *, kernel: str | Callable[..., Any] = 'rbf',
        gamma: float | str = 'scale', degree: int = 3, coef0: float = 0.0, fit_intercept: bool = True,
        solver: str = 'auto', form: str = 'auto', tol: float = 1e-06, max_iter: int | None = None,
        solver_options: dict[Any, Any] | None = None, cache_size: float = 1024, warm_start: bool = False,
        verbose: bool = False,
    ) -> None: ...
    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None,
    ) -> Self: ...

class SVMPlus(Classifier):
    r"""The SVM+ of Vapnik and Vashist (2009), A New Learning Paradigm: Learning Using Privileged Information.

        min ½‖w‖² + (γ/2)‖w*‖² + Σ C_i g_i    s.t. g ≥ u, g ≥ −τu

    The slacks are a function g_i = w*·φ*(x*_i) + b* of the privileged features. Give those as
    ``fit(X, y, privileged=...)``, with a row for each row of X; if there are none, g is a function of X.

    Parameters
    ----------
    C : float
        The weight of the slacks.
    penalty : float
        γ, which is positive. Towards 0 the slacks become free, as in the SVM.
    tau : float
        It is not negative. 0 is the paper's hinge, and more gives the pinball loss.
    kernel_star : str or callable, optional
        The kernel of g. By default it is of the same kind as that of f.
    gamma_star : float or "scale"
        The `gamma` of that kernel.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> X, y = ps.experiments.synthetic.data1(m=40)
    >>> ps.SVMPlus().fit(X[:, :1], y, privileged=X[:, 1:]).certificate_.ok
    True
    """
    def __init__(
        self, C: float = 1.0, penalty: float = 1.0, tau: float = 0.0,
        kernel_star: str | Callable[..., Any] | None = None, gamma_star: float | str = 'scale', *,
        kernel: str | Callable[..., Any] = 'rbf', gamma: float | str = 'scale', degree: int = 3, coef0: float = 0.0,
        class_weight: dict[Any, Any] | str | None = None, fit_intercept: bool = True, solver: str = 'auto',
        form: str = 'auto', tol: float = 1e-06, max_iter: int | None = None,
        solver_options: dict[Any, Any] | None = None, cache_size: float = 1024, warm_start: bool = False,
        verbose: bool = False, decision_function_shape: str = 'ovr', break_ties: bool = False,
    ) -> None: ...
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, privileged: Any = None,
    ) -> Self: ...

class SigmaSVM(Classifier):
    r"""The Σ-SVM of Shivaswamy and Jebara (2010), Maximum Relative Margin and Data-Dependent Regularization.

        min ((1 − D)/2)‖w‖² + (D/2) wᵀSw + Σ C_i L(u_i)

    S is the covariance of the φ(x_i), so wᵀSw is the variance of f on the training rows.

    Parameters
    ----------
    C : float
        The weight of the loss.
    D : float
        In [0, 1). At 0 this is the SVM, and towards 1 it is the SVM of whitened rows.
    loss : Loss
        L, the hinge by default.
    """
    def __init__(
        self, C: float = 1.0, D: float = 0.5, loss: Loss = ..., *, kernel: str | Callable[..., Any] = 'rbf',
        gamma: float | str = 'scale', degree: int = 3, coef0: float = 0.0,
        class_weight: dict[Any, Any] | str | None = None, fit_intercept: bool = True, solver: str = 'auto',
        form: str = 'auto', tol: float = 1e-06, max_iter: int | None = None,
        solver_options: dict[Any, Any] | None = None, cache_size: float = 1024, warm_start: bool = False,
        verbose: bool = False, decision_function_shape: str = 'ovr', break_ties: bool = False,
    ) -> None: ...
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None,
    ) -> Self: ...

class TotalSVC(Classifier):
    r"""The total SVC of Bi and Zhang (2004), Support Vector Classification with Input Data Uncertainty.

        min Σ L(u_i − γδ_i)    s.t. ‖w‖ ≤ γ

    Each row moves to the best point of its ball. This is the paper's convex form, which is exact for the hinge where
    the bound on ‖w‖ binds. Its kernel algorithm moves x_i instead of φ(x_i), and is not convex.

    Parameters
    ----------
    bound : float
        γ, which is positive.
    delta : float
        Each δ_i, which is not negative. ``fit(X, y, uncertainty=...)`` multiplies it by a factor for each row.
    loss : Loss
        L, the hinge by default.
    """
    def __init__(
        self, bound: float = 1.0, delta: float = 0.1, loss: Loss = ..., *, kernel: str | Callable[..., Any] = 'rbf',
        gamma: float | str = 'scale', degree: int = 3, coef0: float = 0.0,
        class_weight: dict[Any, Any] | str | None = None, fit_intercept: bool = True, solver: str = 'auto',
        form: str = 'auto', tol: float = 1e-06, max_iter: int | None = None,
        solver_options: dict[Any, Any] | None = None, cache_size: float = 1024, warm_start: bool = False,
        verbose: bool = False, decision_function_shape: str = 'ovr', break_ties: bool = False,
    ) -> None: ...
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, uncertainty: Any = None,
    ) -> Self: ...

class TwinParametricSVM(Classifier):
    r"""The twin parametric-margin SVM of Peng (2011), TPMSVM.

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
    def __init__(
        self, c1: float = 1.0, c2: float | None = None, nu1: float = 0.5, nu2: float | None = None, loss: Loss = ...,
        *, kernel: str | Callable[..., Any] = 'rbf', gamma: float | str = 'scale', degree: int = 3, coef0: float = 0.0,
        fit_intercept: bool = True, solver: str = 'auto', form: str = 'auto', tol: float = 1e-06,
        max_iter: int | None = None, solver_options: dict[Any, Any] | None = None, cache_size: float = 1024,
        warm_start: bool = False, verbose: bool = False, decision_function_shape: str = 'ovr',
        break_ties: bool = False,
    ) -> None: ...
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None,
    ) -> Self: ...

class TwinSVM(Classifier):
    r"""The twin SVM of Jayadeva, Khemchandani and Chandra (2007), with the penalty of Shao et al. (2011).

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
    def __init__(
        self, c1: float = 1.0, c2: float | None = None, c3: float = 0.0078125, c4: float | None = None,
        loss: Loss = ..., basis: int | float | None = None, random_state: int = 0, *,
        kernel: str | Callable[..., Any] = 'rbf', gamma: float | str = 'scale', degree: int = 3, coef0: float = 0.0,
        class_weight: dict[Any, Any] | str | None = None, fit_intercept: bool = True, solver: str = 'auto',
        form: str = 'auto', tol: float = 1e-06, max_iter: int | None = None,
        solver_options: dict[Any, Any] | None = None, cache_size: float = 1024, warm_start: bool = False,
        verbose: bool = False, decision_function_shape: str = 'ovr', break_ties: bool = False,
    ) -> None: ...
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None,
    ) -> Self: ...

class UniversumSVM(Classifier):
    r"""The SVM of Weston, Collobert, Sinz, Bottou and Vapnik (2006), Inference with the Universum.

        min ½‖w‖² + Σ C_i L(u_i) + C_U Σ_j max(|f(z_j)| − ε, 0)

    The universum's rows z_j belong to neither class, so the boundary is drawn towards them. Give them as
    ``fit(X, y, universum=...)``; if there are none, the last sum is empty.

    Parameters
    ----------
    C : float
        The weight of the loss.
    C_U, epsilon : float
        The weight of the universum, and the |f| that is free there. Neither is negative.
    loss : Loss
        L, the hinge by default.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> X, y = ps.experiments.synthetic.data1(m=40)
    >>> ps.UniversumSVM().fit(X, y, universum=[[0, 0], [1, 2.5]]).certificate_.ok
    True
    """
    def __init__(
        self, C: float = 1.0, C_U: float = 1.0, epsilon: float = 0.1, loss: Loss = ..., *,
        kernel: str | Callable[..., Any] = 'rbf', gamma: float | str = 'scale', degree: int = 3, coef0: float = 0.0,
        class_weight: dict[Any, Any] | str | None = None, fit_intercept: bool = True, solver: str = 'auto',
        form: str = 'auto', tol: float = 1e-06, max_iter: int | None = None,
        solver_options: dict[Any, Any] | None = None, cache_size: float = 1024, warm_start: bool = False,
        verbose: bool = False, decision_function_shape: str = 'ovr', break_ties: bool = False,
    ) -> None: ...
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, universum: Any = None,
    ) -> Self: ...

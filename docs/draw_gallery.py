"""Draw the pictures of gallery.md: python docs/draw_gallery.py."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from PIL import Image
from sklearn.datasets import make_blobs, make_moons

import pinsvm_cvx as ps
from pinsvm_cvx.plots import style
from pinsvm_cvx.plots.boundaries import level_lines, points
from pinsvm_cvx.plots.plane import Grid, around

FOLDER = Path(__file__).parent / "images" / "gallery"
LINEAR = {"kernel": "linear"}
PICTURES = {}


def picture(draw):
    PICTURES[draw.__name__.replace("_", "-")] = draw
    return draw


def moons(m=80, noise=0.2):
    X, y = make_moons(m, noise=noise, random_state=0)
    return X, 2 * y - 1


def clouds(centre=(1.2, 0.8), stretch=((0.8, 0), (0, 0.8)), m=60):
    y = np.resize([-1, 1], m)
    return np.random.default_rng(0).standard_normal((m, 2)) @ stretch + np.outer(y, centre), y


def wave(m=70):
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(-3, 3, m))
    return x[:, None], np.sinc(x / 1.5) + (0.2 + 0.04 * x) * rng.standard_normal(m)


def line(ax, X, function, label, color=style.BLUE, linestyle="-", width=1.5, levels=(0,)):
    grid = Grid.over(around(X))
    level_lines(ax, grid, function(grid.points).reshape(grid.x1.shape), levels, color, linestyle, width, label)


def beside_the_svm(ax, model, X, y, label, C=1.0, extent=None):
    extent = X if extent is None else extent
    points(X, y, ax, legend=False)
    line(ax, extent, model.decision_function, label)
    svm = ps.HingeSVM(C, kernel=model.kernel, gamma=model.gamma).fit(X, y)
    line(ax, extent, svm.decision_function, "hinge SVM", style.GREY, "--", 1.0)


def ring(ax, rows, label):
    ax.plot(*rows.T, "o", markersize=7, mfc="none", mec=style.BLACK, mew=0.6, label=label)


def dots(ax, rows, label):
    ax.plot(*rows.T, ".", color=style.GREY, markersize=3, label=label)


def curves(ax, X, y, functions):
    dots(ax, np.c_[X, y], "rows")
    x = np.linspace(-3, 3, 200)[:, None]
    for (label, function), color in zip(functions.items(), (style.BLUE, style.RED, style.GREEN), strict=False):
        ax.plot(x, function(x), color=color, label=label)
    ax.set(xlabel="$x$", ylabel="$y$")


def tube(ax, model, X, y, epsilon):
    curves(ax, X, y, {"$f$": model.predict})
    x = np.linspace(-3, 3, 200)
    f = model.predict(x[:, None])
    ax.fill_between(x, f - epsilon, f + epsilon, color=style.SKY, alpha=0.3, lw=0, label=f"ε = {epsilon:.2f}")


def regions(ax, Model, X, **settings):
    dots(ax, X, "rows")
    for nu, color in ((0.1, style.BLUE), (0.5, style.RED)):
        line(ax, 1.3 * X - 0.3 * X.mean(axis=0), Model(nu, **settings).fit(X).decision_function, f"ν = {nu}", color)
    ax.set(xlabel="$x(1)$", ylabel="$x(2)$")


def planes(ax, model, X, y):
    points(X, y, ax, legend=False)
    line(ax, X, model.fit(X, y).decision_function, "boundary", width=1.0)
    line(ax, X, model.functions_["f1"], "$f_1 = 0$", style.GREEN, "--")
    line(ax, X, model.functions_["f2"], "$f_2 = 0$", style.RED, "--")


def balls(ax, model, label):
    X, y = clouds(m=30)
    radii = np.where(y > 0, 0.7, 0.1)
    beside_the_svm(ax, model.fit(X, y, uncertainty=radii), X, y, label)
    for centre, radius in zip(X, radii, strict=True):
        ax.add_patch(Circle(centre, radius, fill=False, color="#bbbbbb", linewidth=0.5))
    ax.set_aspect("equal")


@picture
def nu_svm(ax):
    X, y = clouds()
    points(X, y, ax, legend=False)
    for nu, color in ((0.2, style.BLUE), (0.7, style.PURPLE)):
        model = ps.NuSVM(nu, **LINEAR).fit(X, y)
        rho = model.values_["rho"]
        line(ax, X, model.decision_function, f"$f$ = ±ρ, ν = {nu}", color, levels=(-rho, rho))


@picture
def one_class(ax):
    regions(ax, ps.OneClassSVM, moons(120, 0.1)[0], gamma=2.0)


@picture
def svdd(ax):
    regions(ax, ps.SVDD, clouds((0.5, 0.3), m=100)[0], **LINEAR)
    ax.set_aspect("equal")


@picture
def eps_svr(ax):
    X, y = wave()
    tube(ax, ps.EpsSVR(epsilon=0.15, gamma=0.5).fit(X, y), X, y, 0.15)


@picture
def nu_svr(ax):
    X, y = wave()
    model = ps.NuSVR(nu=0.2, gamma=0.5).fit(X, y)
    tube(ax, model, X, y, model.values_["epsilon"])


@picture
def quantile(ax):
    X, y = wave(200)
    curves(ax, X, y, {f"$q$ = {q}": ps.QuantileSVR(q=q, gamma=0.5).fit(X, y).predict for q in (0.1, 0.5, 0.9)})


@picture
def non_crossing(ax):
    (X, y), levels = wave(50), (0.3, 0.5, 0.7)
    model = ps.NonCrossingQuantiles(10, levels, gamma=1.0).fit(X, y)
    curves(ax, X, y, {f"$q$ = {q}": f for q, f in zip(levels, model.functions_.values(), strict=True)})


@picture
def elastic_net(ax):
    X, y = moons()
    model = ps.ElasticNetSVM(0.01, 0, gamma=2.0).fit(X, y)
    beside_the_svm(ax, model, X, y, "1-norm SVM")
    ring(ax, X[np.abs(model.values_["f.w"]) > 1e-6], "rows in $f$")


@picture
def sigma(ax):
    X, y = clouds((0, 1), ((3, 1.5), (0, 0.3)), m=30)
    beside_the_svm(ax, ps.SigmaSVM(0.01, 0.95, **LINEAR).fit(X, y), X, y, "Σ-SVM, $D$ = 0.95", C=0.01)


@picture
def ldm(ax):
    X, y = clouds((2, 0), ((0.4, 0), (0, 1.5)))
    X[:2] = [[-0.2, -2], [0.2, 2]]
    beside_the_svm(ax, ps.LDM(1, 20, 20, **LINEAR).fit(X, y), X, y, "LDM")


@picture
def laplacian(ax):
    rows, _ = moons(200, 0.04)
    X, y = np.array([[-0.7, 0.7], [1.7, -0.2]]), np.array([-1, 1])
    dots(ax, rows, "unlabelled")
    model = ps.LaplacianSVM(1e-5, 1000, gamma=4.0).fit(X, y, unlabelled=rows)
    beside_the_svm(ax, model, X, y, "Laplacian SVM", extent=rows)
    ring(ax, X, "labelled")


@picture
def universum(ax):
    X, y = clouds((2, 0), ((0.5, 0), (0, 0.8)), m=20)
    others = np.random.default_rng(1).standard_normal((25, 2)) @ [[0.6, 1.2], [0.1, 0]]
    dots(ax, others, "universum")
    model = ps.UniversumSVM(**LINEAR).fit(X, y, universum=others)
    beside_the_svm(ax, model, X, y, "Universum SVM", extent=np.r_[X, others])


@picture
def fair(ax):
    X, y = clouds((1, 1))
    group = X[:, 0] - 0.5 * X[:, 1] > 0
    beside_the_svm(ax, ps.FairSVM(**LINEAR).fit(X, y, sensitive=group), X, y, "fair SVM")
    ring(ax, X[group], "$z = 1$")


@picture
def svm_plus(ax):
    X, y = clouds((1.5, 0), ((0.4, 0), (0, 1)), m=40)
    is_doubtful = (y > 0) & (X[:, 1] > 0.3)
    X[is_doubtful, 0] -= 2.6
    model = ps.SVMPlus(1, 0.1, **LINEAR).fit(X, y, privileged=is_doubtful)
    beside_the_svm(ax, model, X, y, "SVM+")
    ring(ax, X[is_doubtful], "$x^* = 1$")


@picture
def twin(ax):
    X, y = clouds((0, 0), ((1, 0), (0, 0.08)))
    X[:, 1] += 0.7 * y * (X[:, 0] + 1.5)
    planes(ax, ps.TwinSVM(0.1, **LINEAR), X, y)


@picture
def twin_parametric(ax):
    X, y = clouds((0, 0), ((1, 0), (0, 0.25)), m=100)
    X[:, 1] += y * (1.3 + 0.3 * X[:, 0])
    planes(ax, ps.TwinParametricSVM(nu1=0.1, **LINEAR), X, y)


@picture
def npsvm(ax):
    X, y = clouds((0, 0), ((1, 0), (0, 0.15)))
    X[:, 1] += y * (1.5 + 0.4 * X[:, 0])
    planes(ax, ps.NPSVM(**LINEAR), X, y)


@picture
def crammer_singer(ax):
    X, y = make_blobs(90, centers=[[0, 2], [-2, -1], [2, -1]], random_state=0)
    ps.plots.decision_boundary(ps.CrammerSingerSVM(**LINEAR).fit(X, y), X, y, ax, legend=False)


@picture
def total(ax):
    balls(ax, ps.TotalSVC(1, 1, **LINEAR), "total SVC")


@picture
def robust(ax):
    balls(ax, ps.RobustSVM(1, 1, **LINEAR), "robust SVM")


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, draw in PICTURES.items():
        with ps.plots.journal_style():
            figure = Figure(figsize=(4.4, 2.4))
            draw(ax := figure.subplots())
            style.add_legend(ax, beside=True)
            ps.plots.save(figure, path := FOLDER / f"{name}.png", dpi=120)
        Image.open(path).convert("RGB").quantize(256, Image.Quantize.FASTOCTREE).save(path, optimize=True)

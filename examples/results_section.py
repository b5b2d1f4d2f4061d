"""Two new models against four baselines. Compile what it writes with `cd results && pdflatex preview` (twice)."""

import cvxpy as cp
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

import pinsvm_cvx as ps

@ps.classifier
def HalfSquared(H, X, y, C=1.0, tau=0.3):
    f = H.function("f")
    u = 1 - cp.multiply(y, f(X))
    return cp.Problem(cp.Minimize(cp.sum_squares(f.w) / 2 + C * cp.sum(cp.huber(cp.pos(u)) + tau * cp.neg(u)))), f

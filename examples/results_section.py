import cvxpy as cp
from sklearn import linear_model, neighbors, svm, tree

import pinsvm_cvx as ps


@ps.classifier
def NuPin(H, X, y, nu=0.5, tau=0.2):
    f, rho = H.function("f"), cp.Variable(nonneg=True)
    u = rho - cp.multiply(y, f(X))
    return cp.Problem(cp.Minimize(cp.sum_squares(f.w) / 2 - nu * rho + cp.mean(cp.maximum(u, -tau * u)))), f


models = {ps.experiments.Latex(r"$\nu$-pin", "ν-pin"): NuPin(), "Bounded": ps.Loss.from_formula("1 - exp(-max(u, -u/5))")}
models |= {"SVM": svm.SVC(), "Logistic": linear_model.LogisticRegression(), "k-NN": neighbors.KNeighborsClassifier()}
models |= {"Tree": tree.DecisionTreeClassifier()}
grid = {"C": [0.1, 1, 10], "nu": [0.1, 0.2, 0.4], "n_neighbors": [3, 9, 27], "max_depth": [2, 4, 8]}
names = ["breast", "haberman", "ionosphere", "statlog", "transfusion", "spect", "monk1", "monk3"]
result = ps.compare(models, names, noise={"labels": [0, 0.2]}, tuning=grid, outer_folds=5)
result.save_section("results", ["accuracy", "f1"], parameters=True)  # then run pdflatex twice on results/preview.tex

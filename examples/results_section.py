import cvxpy as cp
from sklearn import linear_model, neighbors, svm, tree

import pinsvm_cvx as ps


@ps.classifier
def HuberPin(H, X, y, C=1.0, tau=0.2):
    f = H.function("f")
    u = 1 - cp.multiply(y, f(X))
    return cp.Problem(cp.Minimize(cp.sum_squares(f.w) / 2 + C * cp.sum(cp.huber(cp.pos(u)) + tau * cp.neg(u)))), f


ours = {"Huber-pin": HuberPin(), "Rescaled": ps.Loss.from_formula("1 - exp(-max(u, 0))")}
theirs = {"SVM": svm.SVC(), "Logistic": linear_model.LogisticRegression(), "k-NN": neighbors.KNeighborsClassifier()}
models = ours | theirs | {"Tree": tree.DecisionTreeClassifier()}
tuning = ps.experiments.Nested({"C": [0.1, 1, 10], "n_neighbors": [3, 9, 27], "max_depth": [2, 4, 8]}, folds=3)
names = ["breast", "haberman", "ionosphere", "statlog", "spect", "monk1", "monk2", "monk3"]
result = ps.compare(models, names, noise={"labels": [0, 0.2]}, tuning=tuning, outer_folds=5)
result.save_section("results", ["accuracy", "f1"], parameters=True)  # then, in results/, run `pdflatex preview` twice

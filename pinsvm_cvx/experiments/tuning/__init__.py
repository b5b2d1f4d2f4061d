"""The two ways to choose hyper-parameters: a nested grid search, and the least-squares SVM."""

"""The kinds of `ConvexFunction`: piecewise quadratic (`plq`), written in cvxpy (`conic`), and from a formula."""

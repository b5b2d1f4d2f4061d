"""The dual in symbols. SymPy is slow to import, so import these modules late.

A declaration gives only numbers, so its formulas are recovered by calling it several times. A *probe* is one such call,
on a small sample and at some values of the parameters. A number or an array gets a formula, such as C/m or y, if that
formula gives its value in every probe. The primal that results is dualised in symbols, and the dual is checked in
*trials*: further probes, on which the declared and the derived problems are solved.

probes, tracing   make the probes, and log the arithmetic that a declaration does with its parameters
recognition       names each constant of the probes; `ranges` keeps the conditions on the parameters
reading           gives the primal as an indexed formula, in the terms of `algebra` and the letters of `functions`
extremes          tests that formula on large samples and at far values of the parameters
reduction         eliminates the slacks, which leaves functions of affine expressions
lagrange          gives the dual and the optimality `conditions`, with the conjugates of `pieces` and `conjugates`
simplifying       shortens that dual, and `recovery` solves the conditions for the primal's variables
evaluation        turns any of these formulas into cvxpy, and `checking` runs the trials
classes           writes formulas that treat all classes alike with an index for the classes
rendering         turns formulas into text or LaTeX, which `definitions`, `steps` and `document` put in order
layout            sets the result for a terminal, for LaTeX or as Markdown
cone_form         prints the dual of the cone program, where all of this fails
derivation        runs these steps
"""

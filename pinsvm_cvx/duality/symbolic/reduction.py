"""From the declared primal to one without slacks: a linear cost, functions of affine formulas, and cones."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product

import sympy as sp

from pinsvm_cvx.duality.symbolic import algebra as al
from pinsvm_cvx.duality.symbolic.algebra import ONE, Domain, Expr, Letter, NoShortForm, Problem, Relation, T
from pinsvm_cvx.duality.symbolic.pieces import ZERO, NotPiecewise, Pieces
from pinsvm_cvx.duality.symbolic.recognition import Recogniser


@dataclass(eq=False)
class Term:
    """Σ [weight·g(u) + tilt·u] over a domain. g is `pieces`, or else the named `function`.

    A linear cost of u is a part of g where it can be. It is the `tilt` if g has no pieces, or if it differs by row.
    """

    u: Expr
    domain: Domain
    pieces: Pieces | None
    function: Letter | None = None
    weight: Expr = sp.S.One
    tilt: Expr = ZERO

    def scaled(self, slope: Expr) -> Expr:
        """The term's slope where g has this one."""
        return slope if slope.is_infinite else al.tidy(self.weight * slope + self.tilt)

    @property
    def is_constraint(self) -> bool:
        return self.pieces is not None and [piece[2:] for piece in self.pieces.pieces] == [(0, 0, 0)]


@dataclass(eq=False)
class Cone:
    """norm ≤ bound."""

    norm: al.Norm
    bound: Expr


@dataclass
class Reduced:
    """Minimise the linear cost and the terms, within the cones.

    Attributes
    ----------
    slacks
        The value at the optimum of each variable that was eliminated.
    bounds
        For each variable that was brought in, what it bounds from above.
    """

    linear: dict[Domain, Expr] = field(default_factory=dict)
    terms: list[Term] = field(default_factory=list)
    cones: list[Cone] = field(default_factory=list)
    slacks: list[Relation] = field(default_factory=list)
    bounds: dict[tuple[Expr, Domain], Letter] = field(default_factory=dict)


def _summands(e: Expr, factor: Expr = sp.S.One) -> Iterator[tuple[Expr, Expr]]:
    """Pairs of a known factor and a core, which is affine or an atom that is not."""
    if al.is_affine(e):
        yield factor, e
    elif e.is_Add:
        for arg in e.args:
            yield from _summands(arg, factor)
    elif e.is_Mul:
        known, unknown = al.split(e, al.has_variables)
        if unknown.is_Mul:
            raise NoShortForm("it multiplies variables")
        yield from _summands(unknown, factor * known)
    else:
        yield factor, e


def _affine_and_atoms(e: Expr) -> tuple[Expr, list[tuple[Expr, Expr]]]:
    """The affine part, and the other summands."""
    affine, others = sp.sift(_summands(e), lambda pair: al.is_affine(pair[1]), binary=True)
    return sp.Add(*(factor * core for factor, core in affine)), others


def _cost_terms(e: Expr, domain: Domain = ONE) -> Iterator[tuple[Expr, Expr, Domain]]:
    """A cost as triples (factor, core, domain), each of which stands for Σ factor·core over the domain."""
    if al.is_affine(e):
        for term in al.multiplied_out(e):
            factor, core = al.split(term, al.has_variables)
            if isinstance(core, al.Total) and domain is ONE:
                yield from _cost_terms(factor * core.args[0], core.args[1])
            else:
                yield factor, core, domain
        return
    for factor, core in _summands(e):
        if al.is_affine(core):
            yield from _cost_terms(factor * core, domain)
        elif isinstance(core, al.Total):
            yield from _cost_terms(al.total(factor, domain) * core.args[0], core.args[1])
        else:
            yield factor, core, domain


def _has_data(e: Expr) -> bool:
    return al.varies(e) or e.has(al.Total)


def _has_parameters(e: Expr) -> bool:
    return any(x.domain is ONE and x.role != "count" for x in e.atoms(Letter))


def leading(form: dict[Expr, Expr]) -> Expr:
    """The unknown by which an affine formula is normalised. A function's values come first, and then other vectors."""
    unknowns = (key for key in form if key != 1)
    return min(
        unknowns,
        key=lambda x: (not getattr(x, "cases", ()), not al.varies(x), _has_parameters(form[x]), sp.default_sort_key(x)),
    )


def _in_terms_of(e: Expr, u: Expr) -> Expr | None:
    """a·T + b, if e = a·u + b with a and b the same for every index."""
    mine, theirs = al.linear(e), al.linear(u)
    key = leading(theirs)
    a = al.tidy(mine.get(key, ZERO) / theirs[key])
    rest = {x: al.tidy(mine.get(x, ZERO) - a * theirs.get(x, ZERO)) for x in {*mine, *theirs}}
    b = rest.pop(sp.S.One, ZERO)
    return None if _has_data(a) or _has_data(b) or any(x != 0 for x in rest.values()) else a * T + b


class Reducer:
    """Moves a problem's costs and constraints into `reduced` one by one. Taking one may add others to the two lists."""

    def __init__(self, problem: Problem, known: Recogniser) -> None:
        self.known, self.range, self.reduced = known, known.range, Reduced()
        self.costs = [cost for term in problem.terms for cost in _cost_terms(problem.sense * term)]
        self.constraints: list[tuple[Expr, bool, Domain]] = []  # e ≤ 0, or e = 0
        for relation in problem.constraints:
            (left, right), (sign,) = relation.sides, relation.signs
            self._constrain(right - left if sign == ">=" else left - right, sign == "=", relation.domain)
        for x in al.letters(problem.formulas, "variable"):
            if x.domain is not ONE and not x.cases:
                self._eliminate(x)
        self._square_the_bounds_of_norms(problem)
        while self.costs or self.constraints:
            if self.costs:
                self._take_cost(*self.costs.pop(0))
            else:
                self._take_constraint(*self.constraints.pop(0))
        self._tilt()

    def _constrain(self, e: Expr, is_equality: bool, domain: Domain) -> None:
        """A bound on a maximum is a bound on each of its arguments."""
        affine, others = _affine_and_atoms(e)
        if len(others) == 1 and not is_equality:
            factor, core = others[0]
            if isinstance(core, al.Largest) and domain is ONE:
                self.range.sign(factor)
                return self._constrain(affine + factor * core.args[0], False, core.args[1])
            if isinstance(core, al.Maximum | al.Absolute) or self._is_polyhedral(core):
                self.range.sign(factor)
                for option in self._options(core):
                    self._constrain(affine + factor * option, False, domain)
                return None
        if al.has_variables(e):
            self.constraints.append((e, is_equality, domain if al.varies(e) else ONE))
        return None

    @staticmethod
    def _is_polyhedral(core: Expr) -> bool:
        pieces = core.args[0].function.pieces if isinstance(core, al.Call) else None
        return bool(pieces and pieces.is_linear and pieces.domain == (-sp.oo, sp.oo))

    @staticmethod
    def _options(core: Expr) -> list[Expr]:
        if isinstance(core, al.Call):
            return [piece(core.args[1]) for piece in reversed(core.args[0].function.pieces.pieces)]
        return [core.args[0], -core.args[0]] if isinstance(core, al.Absolute) else list(core.args)

    def _eliminate(self, x: Letter) -> None:
        """A variable that an equality defines is its definition, and a slack is the largest of its lower bounds."""
        formulas = [core for _, core, _ in self.costs] + [e for e, _, _ in self.constraints]
        if any(f.cases and f.function and x == f.function.w for f in al.letters(formulas)):
            return
        own = [constraint for constraint in self.constraints if constraint[0].has(x)]
        solved = []
        for constraint in own:
            if (solution := self._solved_for(x, *constraint)) is None:
                return
            solved.append(solution)
        if equalities := [k for k, (_, is_equality, _) in enumerate(own) if is_equality]:
            value, _ = solved[equalities[0]]
            self.constraints.remove(own[equalities[0]])
        elif (value := self._largest_bound(x, solved)) is not None:
            self.constraints = [constraint for constraint in self.constraints if not constraint[0].has(x)]
        else:
            return
        self.reduced.slacks.append(Relation.of(x, "=", value, x.domain))
        self.costs = [new for f, core, d in self.costs for new in _cost_terms(f * core.xreplace({x: value}), d)]
        self.constraints = [(e.xreplace({x: value}), is_equality, d) for e, is_equality, d in self.constraints]

    def _solved_for(self, x: Letter, e: Expr, is_equality: bool, domain: Domain) -> tuple[Expr, Expr] | None:
        """(−rest / a, a), if e = a·x + rest for every entry of x."""
        a = al.linear(_affine_and_atoms(e)[0]).get(x, ZERO)
        rest = sp.Add(*(t for t in al.multiplied_out(e) if al.split(t, al.has_variables)[1] != x))
        if domain is not x.domain or a == 0 or rest.has(x):
            return None
        if not is_equality and self.known.y is not None and al.varies(a) and a.has(self.known.y):
            return None  # it would be a lower bound in some rows and an upper one in others
        is_as_declared = a in (1, -1) and not (e - a * x).has(x)
        return x - a * e if is_as_declared else al.collected(-rest / a), a

    def _largest_bound(self, x: Letter, solved: list[tuple[Expr, Expr]]) -> Expr | None:
        """The best value of x, if it has only lower bounds, and costs x or x² that rise with it."""
        costs = [cost for cost in self.costs if cost[1].has(x)]
        if not solved or not costs or any(core not in (x, al.Square(x)) or d is not x.domain for _, core, d in costs):
            return None
        if any(self.range.sign(a, is_strict=True) > 0 for _, a in solved):
            return None
        if any(self.range.sign(factor) < 0 for factor, _, _ in costs):
            return None
        bounds, cores = [bound for bound, _ in solved], {core for _, core, _ in costs}
        if al.Square(x) in cores and ZERO not in bounds:  # x² falls until x = 0, so that is a bound too
            if x in cores:
                return None
            bounds.append(ZERO)
        value = al.Maximum(*bounds) if len(bounds) > 1 else bounds[0]
        are_losses = all(self._term(factor, core, x.domain) for factor, core in _affine_and_atoms(value)[1])
        return value if are_losses else None

    def _square_the_bounds_of_norms(self, problem: Problem) -> None:
        """Beside ‖w‖, the square ‖w‖² is written as r² for one r ≥ ‖w‖. The dual then needs no vector of features."""
        norms = {norm for formula in problem.formulas for norm in formula.atoms(al.Norm)}
        for k, (factor, core, domain) in enumerate(self.costs):
            if (
                isinstance(core, al.Square)
                and not al.varies(factor)
                and (norm := al.Norm(2, core.args[0], domain)) in norms
            ):
                self.costs[k] = factor, al.Square(self._bound(norm, ONE)), ONE

    def _bound(self, core: Expr, domain: Domain) -> Letter:
        """A new variable that is at least this convex atom."""
        domain = domain if al.varies(core) else ONE
        if (core, domain) not in self.reduced.bounds:
            choices = "r t" if domain is ONE else "xi eta zeta chi psi"
            self.reduced.bounds[core, domain] = bound = self.known.names.fresh(choices, "variable", domain=domain)
            if isinstance(core, al.Norm):
                self._add_cone(core, bound)
            else:
                self._constrain(core - bound, False, domain)
        return self.reduced.bounds[core, domain]

    def _add_cone(self, norm: al.Norm, bound: Expr) -> None:
        blocks = (x for e, domain in norm.blocks for x in (self._made_affine(e, domain), domain))
        self.reduced.cones.append(Cone(al.Norm(norm.args[0], *blocks), bound))

    def _made_affine(self, e: Expr, domain: Domain) -> Expr:
        """e with a new variable above each atom. cvxpy has found the problem convex, so nothing is lost by that."""
        affine, others = _affine_and_atoms(e)
        for factor, core in others:
            if isinstance(core, al.Total):
                affine += factor * al.total(self._made_affine(*core.args), core.args[1])
            else:
                affine += factor * self._bound(core, domain)
        return affine

    def _leaves(self, e: Expr) -> Iterator[Expr]:
        """The largest affine parts of an entrywise formula."""
        affine, others = _affine_and_atoms(e)
        if al.has_variables(affine):
            yield affine
        for _, core in others:
            for arg in core.args:
                yield from self._leaves(arg)

    def _argument(self, leaves: list[Expr], is_loss: bool) -> Expr:
        """The u of which the leaves are to be multiples: free of parameters, and 1 − y·f rather than y·f − 1."""
        forms = [al.linear(leaf) for leaf in leaves]
        leads = [form[leading(form)] for form in forms]
        simplest = min(leads, key=lambda a: (_has_parameters(a), abs(a.as_coeff_Mul()[0]) != 1))
        form = forms[leads.index(simplest)]
        key = leading(form)
        # A bare variable is its own u. Otherwise u loses only the parameters in its factor and in its offset.
        is_bare = form.keys() - {sp.S.One} == {key} and isinstance(key, Letter) and not key.cases
        factor = al.split(form[key], lambda x: al.varies(x) or not (is_bare or _has_parameters(x)))[0]
        factor *= 1 if is_bare else self.range.sign(factor, is_strict=True)
        form = {x: al.tidy(coefficient / factor) for x, coefficient in form.items()}
        constants = sp.Add.make_args(sp.expand(form.pop(sp.S.One, ZERO)))
        offset = sp.Add(*(c for c in constants if _has_data(c) or (c.is_number and is_loss and not is_bare)))
        u, y = offset + sp.Add(*(coefficient * x for x, coefficient in form.items())), self.known.y
        return -u if is_loss and y is not None and (form[key] == y or offset.coeff(y) == -1) else u

    def _body(self, e: Expr, u: Expr) -> Expr | None:
        """The formula in T = u, if it depends on the index through u alone."""
        affine, others = _affine_and_atoms(e)
        body = _in_terms_of(affine, u)
        for factor, core in others:
            args = [
                arg if isinstance(core, al.Call) and not k else self._body(arg, u) for k, arg in enumerate(core.args)
            ]
            if body is None or None in args or _has_data(factor):
                return None
            body += factor * core.func(*args)
        return body

    def _term(self, factor: Expr, core: Expr, domain: Domain, is_loss: bool = True) -> Term | None:
        """factor·core as a function of one affine formula, if it is one."""
        if isinstance(core, al.Call) and not core.args[0].function.pieces:
            return Term(core.args[1], domain, None, core.args[0], factor) if al.is_affine(core.args[1]) else None
        if any(not al.is_affine(atom) for atom in core.atoms(al.Total, al.Norm, al.Largest)):
            return None
        u = self._argument(list(self._leaves(core)), is_loss)
        scale, weight = al.split(factor, al.varies)
        try:
            body = self._body(core, u)
            return None if body is None else Term(u, domain, Pieces.of(body, self.range).scaled(scale), None, weight)
        except NotPiecewise:
            return None

    def _take_cost(self, factor: Expr, core: Expr, domain: Domain) -> None:
        if domain is not ONE and not al.varies(core) and not al.is_affine(core):
            factor, domain = al.total(factor, domain), ONE
        if al.is_affine(core):
            self.reduced.linear[domain] = self.reduced.linear.get(domain, ZERO) + factor * core
        elif not self.range.sign(factor):
            return
        elif term := self._term(factor, core, domain):
            self._add(term)
        elif isinstance(core, al.Square | al.Call) and not al.is_affine(core.args[-1]):
            self.costs.append((factor, core.func(*core.args[:-1], self._made_affine(core.args[-1], domain)), domain))
        elif isinstance(core, al.Maximum) and (norms := sorted(core.atoms(al.Norm), key=sp.default_sort_key)):
            self.costs.append((factor, core.xreplace({norm: self._bound(norm, ONE) for norm in norms}), domain))
        else:
            self.costs.append((factor, self._bound(core, domain), domain))

    def _take_constraint(self, e: Expr, is_equality: bool, domain: Domain) -> None:
        """A constraint restricts the domain of a term, or is a cone, or else gets new variables for its atoms."""
        term = self._term(sp.S.One, e, domain, is_loss=False)
        if term and term.pieces:
            if is_equality:
                line = term.pieces.pieces[0]
                root = al.tidy(-line.c / line.b)
                term.pieces = Pieces.line(ZERO, ZERO, self.range, root, root)
            else:
                term.pieces = term.pieces.not_positive()
            self._add(term)
            return
        affine, atoms = _affine_and_atoms(e)
        if len(atoms) == 1:
            factor, core = atoms[0]
            if isinstance(core, al.Total) and isinstance(core.args[0], al.Square) and not al.has_variables(affine):
                self.range.sign(affine)  # ‖v‖² ≤ r² is ‖v‖ ≤ r
                radius = sp.powdenest(sp.sqrt(-affine / factor), force=True)
                factor, core, affine = sp.S.One, al.Norm(2, core.args[0].args[0], core.args[1]), -radius
            if isinstance(core, al.Norm) and domain is ONE and (core, ONE) not in self.reduced.bounds:
                self.range.sign(factor, is_strict=True)
                self._add_cone(core, -affine / factor)
                return
            if isinstance(core, al.Square | al.Call):
                raise NoShortForm("it bounds a curved function by a variable")
        if not atoms:  # making it affine would only queue it again
            raise NoShortForm("one of its constraints could not be read")
        self._constrain(self._made_affine(e, domain), False, domain)

    def _add(self, new: Term) -> None:
        """Terms and constraints on one expression become one function."""
        for old in self.reduced.terms:
            if not (old.pieces and new.pieces and old.domain is new.domain):
                continue
            if old.weight != new.weight and not old.is_constraint and not new.is_constraint:
                continue
            base, other = (new, old) if old.is_constraint and not new.is_constraint else (old, new)
            if (line := _in_terms_of(other.u, base.u)) is not None:
                old.pieces = base.pieces.plus(other.pieces.after(Pieces.of(line, self.range)))  # type: ignore[union-attr]
                old.u, old.weight = base.u, base.weight
                return
        self.reduced.terms.append(new)

    def _tilt(self) -> None:
        """A linear cost of a loss's own argument belongs to the loss: (1 + τ)·max(0, u) − τu is the pinball loss."""
        linear = self.reduced.linear
        for term, domain in product(self.reduced.terms, list(linear)):
            form = al.linear(term.u)
            if domain is not term.domain or term.is_constraint or not getattr(key := leading(form), "cases", ()):
                continue
            if term.pieces and len(term.pieces.pieces) == 1:
                continue
            tilt = al.tidy(al.linear(linear[domain]).get(key, ZERO) / form[key])
            others = (tilt / term.weight).atoms(Letter)
            if tilt != 0 and all(x.domain is ONE or x.is_slope for x in others):
                linear[domain] = al.collected(linear[domain] - tilt * term.u)
                if term.pieces and not al.varies(slope := al.tidy(tilt / term.weight)):
                    term.pieces = term.pieces.plus(Pieces.line(slope, ZERO, self.range))
                else:
                    term.tilt = tilt

"""The joint fit of a star's visits. They share its parameters, and each keeps its own others.

χ² of the star is the sum of its visits', each at its best for those labels. So the time grows only
in proportion to the visits.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from starloom.fitting.descent import FINE, ROUGH, Chi2, Descent, Solution
from starloom.fitting.kernels.step import inverse_curvature
from starloom.fitting.lines import Misfit
from starloom.fitting.method import Outcome
from starloom.schema import Array


def fit_jointly(alone: Sequence[Outcome]) -> list[Outcome]:
    """From the visits' own fits, an outcome for each whose minima all visits share."""
    method, star = alone[0].method, alone[0].model.layout.star
    matches = [
        method.search.match(one.model, method.emphasis(one.model.observation)) for one in alone
    ]
    starts = [alone[0].model.layout.state(point)[star] for point in method.search.starts(matches)]
    outcomes = list(alone)
    # The first weights are those of the search's best model, and the second those of the fit.
    for tolerance in (ROUGH, FINE):
        outcomes = _weighed(outcomes, starts)
        minima = _Star(outcomes).minima(starts, tolerance)
        outcomes = [
            replace(one, minima=[found.visits[k] for found in minima])
            for k, one in enumerate(outcomes)
        ]
        starts = [found.state for found in minima]
    return outcomes


def pooled(misfits: Sequence[Misfit]) -> Misfit:
    """The misfit of all the visits' pixels together."""
    chi2, white, pixels = np.transpose(misfits)
    return Misfit(chi2 @ pixels / pixels.sum(), white @ pixels / pixels.sum(), pixels.sum())


def following(at: Solution, star: Array, span: Array, one_sigma: float) -> Array:
    """(entry, entry of the star): how a visit's best state moves with the star's parameters."""
    normal = at.chi2.normal_matrix
    own = inverse_curvature(normal, one_sigma, span * ~star) / one_sigma
    return np.asarray((np.eye(len(star)) - own @ normal)[:, star])


def _weighed(outcomes: list[Outcome], starts: list[Array]) -> list[Outcome]:
    """The visits with the weights and the terms of a joint fit near the first of the starts."""
    weighed = []
    for one in outcomes:
        state = _with_star(one, one.best.state, starts[0])
        model = one.model(state)
        lines = one.method.screen(one.model.observation, state, model[0], len(outcomes)).lines
        lines = one.method.weighed(lines, state, model[0], len(outcomes))
        problem = replace(one.problem, terms={"lines": lines})
        first = problem.given(state, model, {})
        others = [first._replace(state=_with_star(one, state, start)) for start in starts[1:]]
        weighed.append(Outcome(one.method, one.model, lines, problem, [first, *others]))
    whole = pooled([one.misfit for one in weighed])
    for k, one in enumerate(weighed):
        one = replace(one, share=one.lines.count / whole.pixels)
        terms = {"lines": one.lines, **one.method.priors(one, whole.one_sigma)}
        weighed[k] = replace(one, problem=replace(one.problem, terms=terms))
    return weighed


def _with_star(visit: Outcome, state: Array, of_star: Array) -> Array:
    state = state.copy()
    state[visit.model.layout.star] = of_star
    return np.asarray(state.clip(*visit.problem.bounds))


class _Star(Descent):
    """χ² as a function of the star's parameters alone."""

    def __init__(self, visits: list[Outcome]) -> None:
        self.visits, layout = visits, visits[0].model.layout
        self.bounds = np.ascontiguousarray(visits[0].problem.bounds[:, layout.star])
        self.longest_steps = layout.longest_steps[layout.star]
        self._last = [one.best.state for one in visits]
        """Each visit's own parameters start where they last were."""

    def at(self, start: Array | Solution) -> Solution:
        of_star = start.state if isinstance(start, Solution) else start
        matrix, found = np.zeros((1 + len(of_star), 1 + len(of_star))), []
        for one, last in zip(self.visits, self._last, strict=True):
            star, bounds = one.model.layout.star, one.problem.bounds.copy()
            bounds[:, star] = of_star
            best = replace(one.problem, bounds=bounds).descend(_with_star(one, last, of_star))
            inside = (best.state > bounds[0]) & (best.state < bounds[1])
            along = np.eye(len(best.chi2.matrix), len(matrix))
            along[1:, 1:] = following(best, star, one.problem.span * inside, 1e-6 * best.chi2.value)
            matrix += one.share * along.T @ best.chi2.matrix @ along
            found.append(best)
        self._last = [best.state for best in found]
        return Solution(of_star, np.zeros(0), Chi2(matrix), {}, found)

"""Fit by every route, and score each on the frozen model, on patients that it was not fitted to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tta.errors import InputError
from tta.measure.metrics import Scores
from tta.offline.fit.evidence import Evidence
from tta.offline.fit.objective import SmoothMerit, merit, price, surest
from tta.offline.fit.rules import Rule, with_best_filter
from tta.offline.fit.weighting import equal_mirrors, from_gains, jointly
from tta.views.view import View

OUTER_FOLDS, INNER_FOLDS = 5, 4
PAPER, PROXIES, FITTED = "paper", "proxies", "fitted"
PORTABLE = (PAPER, PROXIES)


@dataclass(frozen=True)
class Study:
    views: Sequence[View]
    cases: Sequence[Evidence]
    rules: dict[str, Rule]
    """By route, fitted on all cases. Also `none` and `mirror`."""
    out_of_fold: dict[str, list[Scores]]
    """By route, for each case."""
    by_limit: dict[int, list[Scores]]
    """The frozen model's own weights under each limit on the views, out of fold and without a filter."""
    gains: dict[str, np.ndarray]
    """By model: the Dice of each view alone, less the plain view's."""

    def winner(self, routes: Sequence[str]) -> str:
        """The route that clearly beats equal mirrors, without a lower Dice; or else `mirror`."""
        dice = {route: sum(case.dice or 0 for case in cases) for route, cases in self.out_of_fold.items()}
        rivals = ["mirror", *(route for route in routes if dice.get(route, -1) >= dice["mirror"])]
        merits = np.array([list(map(merit, self.out_of_fold[route])) for route in rivals])
        return rivals[surest(merits - [[price(self.rules[route].weights, self.views)] for route in rivals])]


def run_study(
    views: Sequence[View],
    frozen: Sequence[Evidence],
    proxies: Mapping[str, Sequence[Evidence]],
    *,
    max_views: int,
) -> Study:
    """Nested cross-validation. Each model's evidence covers the same cases in the same order."""
    patients = np.array([evidence.case.patient for evidence in frozen])
    ill = np.array([evidence.lesions.any() for evidence in frozen])
    require_patients(len(set(patients[ill])), "patients with lesions")
    limits = sorted({min(limit, max_views) for limit in (1, 2, 4, 6, max_views)})
    gains = {name: _dice_gains(cases) for name, cases in {"frozen": frozen, **proxies}.items()}
    on_frozen = SmoothMerit(frozen)
    on_proxies = SmoothMerit([case for cases in proxies.values() for case in cases]) if proxies else None

    def learn(train: np.ndarray) -> tuple[dict[str, Rule], np.ndarray]:
        rules = {"none": Rule(np.eye(len(views))[0]), "mirror": Rule(equal_mirrors(views))}
        inner = split(patients[train], ill[train], INNER_FOLDS)
        if on_proxies is not None:
            with_lesions = train[ill[train]]
            pooled = np.concatenate([gains[name][with_lesions] for name in proxies])
            rules[PAPER] = Rule(from_gains(pooled.mean(0), max_views))
            rows = np.concatenate([train + index * len(frozen) for index in range(len(proxies))])
            rules[PROXIES] = Rule(
                jointly(on_proxies, rows, np.tile(inner, len(proxies)), views, [max_views])[0][0]
            )
        by_limit, best = jointly(on_frozen, train, inner, views, limits)
        rules[FITTED] = with_best_filter(Rule(by_limit[best]), [frozen[index] for index in train])
        return rules, by_limit

    outer = split(patients, ill, OUTER_FOLDS)
    learned = [learn(np.flatnonzero(outer != fold)) for fold in range(OUTER_FOLDS)]
    held_out = list(zip(frozen, [learned[fold] for fold in outer], strict=True))
    final = learn(np.arange(len(frozen)))[0]
    return Study(
        views=views,
        cases=frozen,
        rules=final,
        out_of_fold={route: [rules[route].score(case) for case, (rules, _) in held_out] for route in final},
        by_limit={
            limit: [Rule(weights[index]).score(case) for case, (_, weights) in held_out]
            for index, limit in enumerate(limits)
        },
        gains={name: table[ill].mean(0) for name, table in gains.items()},
    )


def require_patients(count: int, kind: str = "patients") -> None:
    if count < OUTER_FOLDS:
        raise InputError(
            f"Cross-validation needs {OUTER_FOLDS} {kind}, and this dataset has {count}. Add cases."
        )


def split(patients: np.ndarray, ill: np.ndarray, folds: int) -> np.ndarray:
    """Each case's fold: seeded, a patient's studies together, and those with lesions spread evenly."""
    shuffled = np.random.default_rng(0).permutation(np.unique(patients)).tolist()
    with_lesions = set(patients[ill].tolist())
    place = {name: index for index, name in enumerate(sorted(shuffled, key=with_lesions.__contains__))}
    return np.array([place[name] % folds for name in patients.tolist()])


def _dice_gains(cases: Sequence[Evidence]) -> np.ndarray:
    """(cases, views). Rows of cases without lesions are 0."""
    dice = np.array([case.dice_of_each_view() for case in cases])
    return dice - dice[:, :1]

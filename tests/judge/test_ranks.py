from statistics import geometric_mean

import numpy as np
import pytest

from streameval.judge.ranks import ranks
from streameval.model.arrays import Rows


def ranked(*contests):
    """A contest is a list of models, and a model maps its targets to its errors."""
    models = [model for contest in contests for model in contest]
    target = np.array([target for model in models for target in sorted(model)])
    errors = np.array([model[target] for model in models for target in sorted(model)], float)
    pairs = Rows(target=target, issued=target - 1, forecast=errors, actual=np.zeros(len(errors)))
    contest = np.repeat(np.arange(len(contests)), [len(each) for each in contests])
    return ranks(contest, np.array([len(model) for model in models]), pairs).to_dict(as_series=False)


def plain_skill(model, contest):
    ratios = []
    for other in contest:
        own, theirs = (
            sum(abs(each[target]) for target in model.keys() & other.keys()) for each in (model, other)
        )
        if other is model:
            ratios.append(1)
        elif own or theirs:
            ratios.append(min(max(own / theirs, 0.01), 100) if theirs else 100)
    return geometric_mean(ratios)


@pytest.mark.parametrize("seed", range(20))
def test_it_follows_the_definition_whatever_the_models_share(seed, monkeypatch):
    monkeypatch.setattr("streameval.model.arrays.PIECE", 7)
    chance = np.random.default_rng(seed)

    def model():
        targets = chance.choice(12, chance.integers(1, 13), replace=False)
        scale = chance.choice([0, 1, 1, 1, 1000])
        return {int(target): scale * chance.normal() for target in targets}

    contests = [[model() for _ in range(chance.integers(1, 6))] for _ in range(8)]
    found = ranked(*contests)
    skills = [[plain_skill(model, contest) for model in contest] for contest in contests]
    assert found["relative_skill"] == pytest.approx([skill for each in skills for skill in each], rel=1e-9)
    assert found["rank"] == [
        1 + sum(other < skill * (1 - 1e-11) for other in each) for each in skills for skill in each
    ]
    assert found["completeness"] == [
        len(model) / len(set().union(*contest)) for contest in contests for model in contest
    ]


def test_skipping_the_hard_hours_wins_nothing_and_shows():
    chance = np.random.default_rng(0)
    errors = chance.normal(size=(2, 1000)) * np.where(np.arange(1000) % 4, 1, 30)
    honest = dict(enumerate(errors[0]))
    picky = {target: 1.5 * error for target, error in enumerate(errors[1]) if target % 4}
    found = ranked([picky, honest])
    assert (found["rank"], found["behind"], found["completeness"]) == ([2, 1], [True, False], [0.75, 1])


def test_twins_tie_and_a_lone_model_is_first():
    twin = dict(enumerate(np.random.default_rng(0).normal(size=100)))
    found = ranked([twin, {**twin, 0: 50}, dict(twin)], [twin])
    assert (found["rank"], found["behind"]) == ([1, 3, 1, 1], [False] * 4)
    assert found["relative_skill"][3] == 1

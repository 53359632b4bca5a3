"""What a trial measures. Each suite returns figures by method name."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sepl_core.experiments.ablations import ABLATIONS
from sepl_core.experiments.baseline import run_baseline
from sepl_core.experiments.scoring import Figures, Scorer
from sepl_core.method.paper.linear_panel import LinearPanel, Merge
from sepl_core.method.paper.probes import LinearProbes, LstmProbes, Probes
from sepl_core.method.paper.probing import Probing
from sepl_core.method.paper.splitting import Splitter, by_entropy, by_label
from sepl_core.reporting.verdict import doubling_gain
from sepl_core.scoring.suspicion import p_wrong
from sepl_core.seeds import rng_for
from sepl_core.settings import Settings
from sepl_core.training.record import learning_curve_of
from sepl_core.training.trainer import Prepared, Trained, Trainer

type Table = dict[str, Figures]
"""Figures by the name of the method."""
REVIEWED = (0.1, 0.25)
"""Shares of the images after which the simulated reviewer stops."""
FOUND = 0.8
"""The share of the wrong labels for which the reviewer's wasted looks are counted."""


class Variant(NamedTuple):
    """Of the paper's probes."""

    changes: dict[str, Any]
    """To the settings."""
    kind: type[Probes] = LinearProbes
    split: Splitter = by_label
    has_views: bool = True


def main(trainer: Trainer, prepared: Prepared, settings: Settings) -> Table:
    scorer = Scorer(trainer.data, prepared)
    name = settings.method_name
    trained = trainer.fit(prepared, settings)
    table = {name: scorer.model(trained)}
    if settings.context and len(prepared.split.test):
        table[f"{name} with {', '.join(settings.context)}"] = scorer.with_patients(trained)
    if settings.preset == "paper" and len(prepared.split.test):
        table |= _other_merges(scorer, trained, settings)
    if settings.learner:
        return table
    baseline = run_baseline(prepared, scorer.wrong)
    found = {} if baseline.suspicion is None else scorer.ranking(baseline.suspicion)
    fair = baseline.probabilities / np.bincount(prepared.sample.labels)
    return table | {
        f"entropy ranking ({name})": scorer.ranking(trained.outcome.entropy),
        f"plain probe, divided by class shares ({name})": scorer.answers(fair.argmax(axis=1)),
        f"plain probe and cleanlab ({name})": scorer.probabilities(baseline.probabilities) | found,
    }


def small(trainer: Trainer, prepared: Prepared, settings: Settings) -> Table:
    """One method's figures, with cleanlab's and the learning curve's among them."""
    scorer = Scorer(trainer.data, prepared)
    trained = trainer.fit(prepared, settings)
    figures = scorer.model(trained)
    if curve := learning_curve_of(trained, settings.seed):
        figures["forecast gain from twice the cases"] = doubling_gain([point.balanced for point in curve])
    if scorer.wrong.any() and (ranking := run_baseline(prepared, scorer.wrong).suspicion) is not None:
        figures["AP of cleanlab"] = scorer.ranking(ranking)["AP for wrong labels"]
    return {settings.method_name: figures}


def ablation(trainer: Trainer, prepared: Prepared, settings: Settings) -> Table:
    """For the paper preset, the paper's Table 4 and more. For the others, the method without each of its parts."""
    if settings.preset == "paper":
        variants = {
            "Linear": Variant({"rounds": 0}),
            "LSTM": Variant({"rounds": 0}, kind=LstmProbes),
            "AVG in training": Variant({"train_aggregator": "average"}),
            "DS in training": Variant({}),
            "split by entropy": Variant({}, split=by_entropy),
            "no views": Variant({}, has_views=False),
            "SoftMatch": Variant({"semi_supervised": "softmatch"}),
        }
        return _probe_variants(trainer, prepared, settings, variants)
    scorer = Scorer(trainer.data, prepared)
    name = settings.method_name
    table = {name: scorer.model(trainer.fit(prepared, settings))}
    for part, method in ABLATIONS.items():
        table[f"{name} without {part}"] = scorer.model(trainer.fit(prepared, settings, method))
    return table


def sensitivity(trainer: Trainer, prepared: Prepared, settings: Settings) -> Table:
    values: dict[str, tuple[float, ...]] = {
        "gamma": (0.1, 0.25, 0.4, 0.6),
        "rounds": (0, 1, 3, 6),
        "voters": (2, 3, 4, 7),
    }
    variants = {f"{name} {value}": Variant({name: value}) for name, options in values.items() for value in options}
    return _probe_variants(trainer, prepared, settings, variants)


def review(trainer: Trainer, prepared: Prepared, settings: Settings) -> Table:
    """A simulated reviewer, who is always right, works down each ranking; the model is then retrained."""
    scorer = Scorer(trainer.data, prepared)
    sample = prepared.sample
    trained = trainer.fit(prepared, settings)
    before = scorer.model(trained)
    rankings = {
        "SEPL": p_wrong(trained.outcome.check.suspicion.numpy(), sample.labels),
        "cleanlab": run_baseline(prepared, scorer.wrong).suspicion,
        "entropy": trained.outcome.entropy,
        "random": rng_for(settings.seed, "review").random(len(sample.rows)),
    }
    truth = np.searchsorted(prepared.present, trainer.data.truth[sample.rows])
    table: Table = {}
    for name, ranking in rankings.items():
        if ranking is None or not scorer.wrong.any():
            continue
        order = np.argsort(-ranking, kind="stable")
        found = np.cumsum(scorer.wrong[order]) / scorer.wrong.sum()
        looks_needed = np.argmax(found >= FOUND) + 1
        wasted = (~scorer.wrong[order[:looks_needed]]).sum()
        table[name] = {f"wasted looks to find {FOUND:.0%}, per 100 images": float(wasted / len(order))}
        table[name] |= _accuracy_as("accuracy before review", before)
        for share in REVIEWED:
            seen = order[: round(share * len(order))]
            reviewed = np.full(len(order), -1)
            reviewed[seen] = truth[seen]
            retrained = trainer.fit(replace(prepared, sample=replace(sample, reviewed=reviewed)), settings)
            table[name][f"errors found after {share:.0%}"] = float(found[len(seen) - 1])
            table[name] |= _accuracy_as(f"accuracy after {share:.0%}", scorer.model(retrained))
    return table


def _accuracy_as(title: str, figures: Figures) -> Figures:
    """A protocol without a held-out domain has none."""
    return {title: figures["accuracy"]} if "accuracy" in figures else {}


def _other_merges(scorer: Scorer, trained: Trained, settings: Settings) -> Table:
    """The paper preset's votes on the held-out images, merged in other ways than its stored model does."""
    panel = trained.model.panel
    assert isinstance(panel, LinearPanel)
    votes = trained.model(trained.prepared.features.at(trained.prepared.split.test)).votes
    own = panel.merge._replace(learn_prior=settings.learn_prior)
    merged = {"DS refitted on the held-out images": own.chances(votes, own.fit(votes))}
    others = {
        "every voter counted": own._replace(skipped=0),
        "average": own._replace(aggregator="average"),
        "hard DS": own._replace(aggregator="hard", learn_prior=False),
        "soft DS, learnt prior": own._replace(aggregator="soft", learn_prior=True),
        "hard DS, learnt prior": own._replace(aggregator="hard", learn_prior=True),
    }
    if not settings.learner:
        for way, merge in others.items():
            merged[way] = merge.chances(votes, merge.fit(trained.outcome.votes.numpy()))
    return {f"{settings.method_name}, {way}": scorer.answers(chances.argmax(axis=1)) for way, chances in merged.items()}


def _probe_variants(trainer: Trainer, prepared: Prepared, settings: Settings, variants: dict[str, Variant]) -> Table:
    """As in the paper, every voter counts and DS is fitted on the held-out images."""
    if not len(prepared.split.test):
        return {}
    scorer = Scorer(trainer.data, prepared)
    sample = trainer.with_views(prepared)
    shared = Probing(sample, settings)
    table = {}
    for name, variant in variants.items():
        changed = replace(settings, **variant.changes)
        probing = copy(shared) if changed.voters == settings.voters else Probing(sample, changed)
        probing.settings = changed
        probing.views = probing.views if variant.has_views else probing.images
        probes = probing.train(np.arange(len(sample.rows)), variant.kind, variant.split)
        votes = probing.read(replace(sample, rows=prepared.split.test)).votes(probes).numpy(force=True)
        for title, aggregator in (("AVG", "average"), ("DS", "soft"), ("hard DS", "hard")):
            merge = Merge(aggregator, settings.learn_prior)
            named = merge.chances(votes, merge.fit(votes)).argmax(axis=1)
            table[f"{settings.method_name}: {name} + {title}"] = scorer.answers(named)
    return table


SUITES: dict[str, Callable[[Trainer, Prepared, Settings], Table]] = {
    "main": main,
    "small": small,
    "ablation": ablation,
    "sensitivity": sensitivity,
    "review": review,
}

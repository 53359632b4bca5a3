"""What a trial measures. Each suite returns figures by method name."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from sepl_core.experiments.ablations import ABLATIONS
from sepl_core.experiments.baseline import run_baseline
from sepl_core.experiments.scoring import Figures, Scorer
from sepl_core.method.common import dawid_skene, entropy
from sepl_core.method.paper.probes import LinearProbes, LstmProbes
from sepl_core.method.paper.probing import Probing
from sepl_core.reporting.verdict import doubling_gain
from sepl_core.scoring.suspicion import p_wrong
from sepl_core.seeds import rng_for
from sepl_core.settings import Settings
from sepl_core.training.record import learning_curve_of
from sepl_core.training.trainer import Prepared, Trained, Trainer

Table = dict[str, Figures]
REVIEWED = (0.1, 0.25)
FOUND = 0.8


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
    """For the paper preset, the paper's Table 4. For the others, the method without each of its parts."""
    if settings.preset == "paper":
        plain = {"rounds": 0}
        variants = {
            "Linear": (plain, LinearProbes),
            "LSTM": (plain, LstmProbes),
            "AVG in training": ({"train_aggregator": "average"}, LinearProbes),
            "DS in training": ({}, LinearProbes),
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
    variants = {
        f"{name} {value}": ({name: value}, LinearProbes) for name, options in values.items() for value in options
    }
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
        wasted = (~scorer.wrong[order][: np.argmax(found >= FOUND) + 1]).sum()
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
    """The paper preset's votes on the held-out images, merged in other ways."""
    name = settings.method_name
    votes = trained.model(trained.prepared.features.at(trained.prepared.split.test)).votes
    merged = {"DS refitted on the held-out images": entropy.merged(votes, settings.aggregator, settings.learn_prior)}
    if not settings.learner:
        merged["average"] = dawid_skene.average(votes)
        for kind, learn_prior in (("hard", False), ("soft", True), ("hard", True)):
            stored = entropy.fit_matrices(trained.outcome.votes.numpy(), kind, learn_prior)
            merged[f"{kind} DS{', learnt prior' * learn_prior}"] = entropy.aggregate(votes, kind, stored)
    return {f"{name}, {way}": scorer.answers(chances.argmax(axis=1)) for way, chances in merged.items()}


def _probe_variants(trainer: Trainer, prepared: Prepared, settings: Settings, variants: dict[str, Any]) -> Table:
    """DS is fitted on the held-out images, as in the paper."""
    scorer = Scorer(trainer.data, prepared)
    table = {}
    for name, (changes, kind) in variants.items() if len(prepared.split.test) else ():
        probing = Probing(prepared.sample, replace(settings, **changes), kind)
        probes = probing.train(np.arange(len(prepared.sample.rows)))[0]
        votes = probing.votes(probes, probing.standardise(replace(prepared.sample, rows=prepared.split.test))).numpy()
        for title, aggregator in (("AVG", "average"), ("DS", "soft"), ("hard DS", "hard")):
            named = entropy.merged(votes, aggregator, settings.learn_prior).argmax(axis=1)
            table[f"{settings.method_name}: {name} + {title}"] = scorer.answers(named)
    return table


SUITES: dict[str, Callable[[Trainer, Prepared, Settings], Table]] = {
    "main": main,
    "small": small,
    "ablation": ablation,
    "sensitivity": sensitivity,
    "review": review,
}

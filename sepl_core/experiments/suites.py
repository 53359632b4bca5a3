"""What a trial measures. Each suite returns figures by method name."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from sepl_core.experiments.baseline import run_baseline
from sepl_core.experiments.scoring import Figures, Scorer
from sepl_core.method import metrics
from sepl_core.method.common import dawid_skene, entropy
from sepl_core.method.paper.probes import LinearProbes, LstmProbes
from sepl_core.method.paper.steps import Probing
from sepl_core.method.standard import steps as standard
from sepl_core.seeds import rng_for
from sepl_core.settings import Settings
from sepl_core.training.trainer import Prepared, Trainer

Table = dict[str, Figures]
REVIEWED = (0.1, 0.25)


def main(trainer: Trainer, prepared: Prepared, settings: Settings) -> Table:
    scorer = Scorer(trainer.data, prepared)
    name = settings.method_name
    model, fit = trainer.fit(prepared, settings)
    figures, votes = scorer.model(model, fit)
    table = {name: figures}
    if settings.preset == "paper" and votes is not None:
        table[f"{name}, DS refitted on the held-out images"] = scorer.answers(
            _refitted(votes, settings.aggregator, settings)
        )
    if settings.learner:
        return table
    if settings.preset == "paper" and votes is not None:
        table[f"{name}, average"] = scorer.answers(dawid_skene.average(votes).argmax(axis=1))
        for kind, prior in (("hard", False), ("soft", True), ("hard", True)):
            stored = entropy.fit_matrices(fit.votes.numpy(), kind, prior)
            table[f"{name}, {kind} DS{', learnt prior' * prior}"] = scorer.answers(
                entropy.aggregate(votes, kind, stored).argmax(axis=1)
            )
    baseline = run_baseline(prepared, scorer.wrong)
    table[f"entropy ranking ({name})"] = scorer.ranking(fit.entropy)
    found = {} if baseline.suspicion is None else scorer.ranking(baseline.suspicion)
    fair = baseline.probabilities / np.bincount(prepared.sample.labels)
    table[f"plain probe, divided by class shares ({name})"] = scorer.answers(fair.argmax(axis=1))
    return table | {f"plain probe and cleanlab ({name})": scorer.probabilities(baseline.probabilities) | found}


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
    return {
        f"{settings.method_name}{f' without {part}' * bool(part)}": scorer.model(
            *trainer.fit(prepared, settings, part)
        )[0]
        for part in ("", *standard.PARTS)
    }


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
    model, fit = trainer.fit(prepared, settings)
    before = scorer.model(model, fit)[0].get("accuracy")
    rankings = {
        "SEPL": metrics.p_wrong(fit.posterior.numpy(), sample.labels),
        "cleanlab": run_baseline(prepared, scorer.wrong).suspicion,
        "entropy": fit.entropy,
        "random": rng_for(settings.seed, "review").random(len(sample.rows)),
    }
    truth = np.searchsorted(prepared.present, trainer.data.truth[sample.rows])
    table = {}
    for name, ranking in rankings.items():
        if ranking is None or not scorer.wrong.any():
            continue
        order = np.argsort(-ranking, kind="stable")
        found = np.cumsum(scorer.wrong[order]) / scorer.wrong.sum()
        wasted = (~scorer.wrong[order][: np.argmax(found >= 0.8) + 1]).sum()
        table[name] = {
            "wasted looks to find 80%, per 100 images": float(wasted / len(order)),
            "accuracy before review": before,
        }
        for share in REVIEWED:
            seen = order[: round(share * len(order))]
            confirmed = np.full(len(order), -1)
            confirmed[seen] = truth[seen]
            after = scorer.model(
                *trainer.fit(replace(prepared, sample=replace(sample, confirmed=confirmed)), settings)
            )[0]
            table[name] |= {
                f"errors found after {share:.0%}": float(found[len(seen) - 1]),
                f"accuracy after {share:.0%}": after.get("accuracy"),
            }
    return table


def _probe_variants(trainer: Trainer, prepared: Prepared, settings: Settings, variants: dict[str, Any]) -> Table:
    """DS is fitted on the held-out images, as in the paper."""
    scorer = Scorer(trainer.data, prepared)
    table = {}
    for name, (changes, kind) in variants.items() if len(prepared.split.test) else ():
        probing = Probing(prepared.sample, replace(settings, **changes), kind)
        probes = probing.train(np.arange(len(prepared.sample.rows)))[0]
        votes = probing.votes(probes, probing.standardise(replace(prepared.sample, rows=prepared.split.test))).numpy()
        for title, aggregator in (("AVG", "average"), ("DS", "soft"), ("hard DS", "hard")):
            table[f"{settings.method_name}: {name} + {title}"] = scorer.answers(_refitted(votes, aggregator, settings))
    return table


def _refitted(votes: np.ndarray, aggregator: str, settings: Settings) -> np.ndarray:
    return entropy.aggregate(votes, aggregator, entropy.fit_matrices(votes, aggregator, settings.learn_prior)).argmax(
        axis=1
    )


SUITES: dict[str, Callable[[Trainer, Prepared, Settings], Table]] = {
    "main": main,
    "ablation": ablation,
    "sensitivity": sensitivity,
    "review": review,
}

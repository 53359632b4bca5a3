"""An evaluation or an adaptation as a run, so that every screen can open it."""

from dataclasses import replace

import numpy as np

from sepl_core.clinic import grading, overlap
from sepl_core.clinic.visit import Visit
from sepl_core.data.splits import in_order
from sepl_core.features import device
from sepl_core.method.adaptation import frozen_panel
from sepl_core.method.similarity import Embedder, fit_embedder
from sepl_core.review import findings
from sepl_core.scoring.answers import Answers, Key
from sepl_core.scoring.results import Result, score_tests
from sepl_core.seeds import rng_for
from sepl_core.training.image_scores import group_names
from sepl_core.training.record import look_in
from sepl_core.wording import NO_GROUPS, counted
from sepl_core.workspace import files
from sepl_core.workspace.records import Diagnostics, Record
from sepl_core.workspace.scores import Scores

FEWEST_TO_EMBED = 2
"""The embedder is fitted on at least two images, so a lone one is taken twice."""
UNKNOWN_OVERLAP = (
    "Not all that the model learnt from is on record here, so such images could not be found and set aside. "
    "If this study holds any, the results flatter the model."
)


def results_of(answers: Answers, key: Key) -> list[Result]:
    """Nothing says that the study's domains are new to the model, so the results do not claim it."""
    found = score_tests(answers, key, in_order(key.domains.tolist()))
    return [replace(result, new_domain=False) for result in found]


def record_of(visit: Visit, name: str, kind: str, results: list[Result]) -> Record:
    """The model's own record, with this study's results in place of its earlier ones."""
    study = visit.study
    return replace(
        visit.about,
        name=name,
        kind=kind,
        created=files.now(),
        classes=visit.model.classes,
        grades=visit.grades,
        counts=[visit.about.counts[visit.about.classes.index(known)] for known in visit.model.classes],
        serious=[known for known in visit.model.classes if known in visit.about.serious],
        settings=replace(visit.about.settings, flip=0.0, hold_out=None, each_domain=False),
        results=results,
        results_before=[],
        gain=None,
        revised_results=[],
        context_results=[],
        subgroups={},
        labels=None,
        curve=[],
        corrections=0,
        diagnostics=Diagnostics(),
        notes=_notes(visit),
        device=device.describe(),
        study=study.id,
        tested_on=study.info.name,
        parent="",
        job="",
        source=visit.source.id if visit.source else "",
        source_name=visit.about.name,
        class_map=visit.class_map,
        look_here=look_in(study, np.arange(len(study.images))),
    )


def scores_of(visit: Visit, own: Answers, tested: Answers, key: Key) -> tuple[Scores, Embedder]:
    """With no image marked as trained on. `own` answers every image."""
    data = visit.data
    images = visit.study.images
    count, class_count = own.probabilities.shape
    everything = np.resize(np.arange(count), max(count, FEWEST_TO_EMBED))
    embedder = fit_embedder(visit.sample(everything), frozen_panel(visit.model.panel), rng_for("embedder"))
    embedding = embedder(visit.features.array)
    revised = visit.key(data.truth, class_count).labels
    nowhere = np.zeros(count, bool)
    scores = Scores(
        keys=images["key"].to_numpy(object),
        image_ids=images["image_id"].to_numpy(object),
        domains=data.domains,
        group_names=group_names(data),
        groups=data.groups,
        original=key.labels,
        revised=revised,
        given=revised,
        reviewed=np.full(count, -1),
        trained=nowhere,
        trusted=data.trusted & (data.best_labels == data.original),
        probabilities=own.probabilities,
        named=own.named,
        familiar=own.familiar,
        votes=own.votes,
        from_image=own.probabilities.copy(),
        layer_votes=own.votes[:, [len(layers) == 1 for _, layers in visit.model.panel.voters]],
        posterior=own.probabilities.copy(),
        entropy=np.full(count, np.nan),
        ambiguous=nowhere,
        embedding=embedding.astype(np.float16),
        findings=findings.find(visit.study, data.groups, embedding, np.zeros(count)),
        answers=tested.take(key.labels[tested.rows] >= 0),
        usual=visit.output.usual,
        set_aside=visit.learnt_from,
    )
    return scores, embedder


def revised_results(scores: Scores, tested: Answers, key: Key) -> list[Result]:
    """Only where review changed a label of the test."""
    changed = (scores.original != scores.revised)[tested.rows].any()
    return results_of(tested, key._replace(labels=scores.revised)) if changed else []


def counted_apart(visit: Visit, lacking: list[str]) -> list[str]:
    notes = []
    for label in lacking:
        rows = np.flatnonzero(visit.data.truth == visit.data.classes.index(label))
        if not len(rows):
            continue
        usual = visit.about.class_name(visit.model.classes[np.bincount(visit.answers.named[rows]).argmax()])
        flagged = f", and flagged {visit.answers.attention[rows].sum():,}" * bool(visit.model.rule.serious.any())
        notes.append(
            f"Counted apart, since the model lacks the class: {counted(len(rows), 'image')} of "
            f"“{visit.study.class_name(label)}”. {visit.about.name} most often said {usual}{flagged}."
        )
    return notes


def _notes(visit: Visit) -> list[str]:
    notes = []
    if repeats := int(visit.learnt_from.sum()):
        notes.append(
            f"Set aside: {counted(repeats, 'image')} that the model learnt from, that look much like one of those, "
            "or that show the same lesion or patient."
        )
    if not overlap.can_be_known(visit.model, visit.source):
        notes.append(UNKNOWN_OVERLAP)
    if conflict := grading.conflict(visit.about, visit.own_grades):
        notes.append(conflict)
    if not visit.study.has_groups:
        notes.append(NO_GROUPS)
    return notes

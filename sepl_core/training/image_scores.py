"""What a run keeps about each image of its study."""

import numpy as np

from sepl_core.data.splits import at_first_image
from sepl_core.method.common import entropy
from sepl_core.scoring.answers import Answers, join
from sepl_core.training import answering
from sepl_core.training.dataset import Dataset
from sepl_core.training.trainer import Trained
from sepl_core.workspace.scores import Finding, Scores


def make_scores(
    trained: Trained, data: Dataset, tests: list[Answers], gamma: float, embedding: np.ndarray, findings: list[Finding]
) -> Scores:
    prepared = trained.prepared
    rows = prepared.split.train
    count = len(data.given)
    is_trained = np.isin(np.arange(count), rows)
    own = _for_every_image(trained, data, is_trained)

    # Review must not quote a network that trained on the label.
    judge = prepared.frozen.outcome if prepared.frozen else trained.outcome
    single = [len(layers) == 1 for _, layers in judge.panel.voters]
    layer_votes = np.full((count, sum(single)), -1, np.int16)
    layer_votes[rows] = prepared.present[judge.votes[:, single].argmax(2).numpy()]
    from_image = own.probabilities.copy()
    from_image[np.ix_(rows, prepared.present)] = judge.check.from_image.numpy()
    posterior = own.probabilities.copy()
    posterior[np.ix_(rows, prepared.present)] = judge.check.suspicion.numpy()
    entropies = np.full(count, np.nan)
    entropies[rows] = judge.entropy
    ambiguous = np.zeros(count, bool)
    ambiguous[rows] = entropy.highest(judge.entropy, gamma)

    images = data.study.images
    return Scores(
        keys=images["key"].to_numpy(object),
        image_ids=images["image_id"].to_numpy(object),
        domains=data.domains,
        group_names=group_names(data),
        groups=data.groups,
        original=data.original,
        revised=data.truth,
        given=np.where(is_trained, data.given, data.truth),
        reviewed=data.reviewed,
        trained=is_trained,
        trusted=data.trusted & (data.best_labels == data.original),
        probabilities=own.probabilities,
        named=own.named,
        familiar=own.familiar,
        votes=own.votes,
        from_image=from_image,
        layer_votes=layer_votes,
        posterior=posterior,
        entropy=entropies,
        ambiguous=ambiguous,
        embedding=embedding.astype(np.float16),
        findings=findings,
        answers=_labelled(join(tests) if tests else own.take(rows[:0]), data),
    )


def _for_every_image(trained: Trained, data: Dataset, is_trained: np.ndarray) -> Answers:
    parts = [answering.for_training_images(trained, data)]
    if not is_trained.all():
        parts.append(answering.for_new_images(trained, data, np.flatnonzero(~is_trained)))
    answers = join(parts)
    return answers.take(np.argsort(answers.rows))


def _labelled(answers: Answers, data: Dataset) -> Answers:
    return answers.take(data.original[answers.rows] >= 0)


def group_names(data: Dataset) -> np.ndarray:
    """The first image's patient, else its group, else its own name."""
    images = data.study.images
    names = images["patient"].mask(images["patient"] == "", images["group"])
    names = names.mask(names == "", images["image_id"]).to_numpy(object)
    return at_first_image(names, data.groups)

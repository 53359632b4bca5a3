"""The methods, written from a run's settings."""

from sepl_core.reporting.leanings import LIKE_IMAGES, SAME_IMAGES
from sepl_core.reporting.report.document import Paragraph
from sepl_core.reporting.report.subject import Subject
from sepl_core.scoring.excess import FALSE_ALARMS
from sepl_core.scoring.results import FOLDS, POOLED
from sepl_core.settings import AGGREGATORS, BASE_VIT, CONVNEXT, LEARNERS, RESNET, SEMI_SUPERVISED, SMALL_VIT, Settings
from sepl_core.wording import aim, counted, listed
from sepl_core.workspace.records import ADAPTED, EVALUATION, TRAINED, Record

NETWORKS = {SMALL_VIT: "DINOv2-S", BASE_VIT: "DINOv2-B", CONVNEXT: "ConvNeXt-T", RESNET: "ResNet-50"}
STATISTICS = (
    "Rates have 95% Wilson intervals, widened by the design effect where images share a lesion or patient. The AUROC's "
    "interval is Wilson's for as many cases as the smaller side has lesions or patients, which is conservative. "
    "Balanced accuracy is the mean sensitivity of the classes that occur. PPV and NPV hold only for this test's mix of "
    "diagnoses. Images that the model called unfamiliar are counted with their answers. Nothing was imputed."
)
KAPPA = (
    "Kappa has quadratic weights, and a Wilson interval at the sample size that its delta-method variance between "
    "lesions or patients implies."
)
COMPARISONS = {
    SAME_IMAGES: "The {word}s were compared on the images that they shared.",
    LIKE_IMAGES: (
        "The {word}s share no images, and were compared both at the same apparent severity and at the same grade, "
        "where severity is a cross-validated ridge regression on the frozen features, fitted within {word}s; "
        "the interval spans both."
    ),
}
JOINT_INTERVALS = f"The intervals of each such table hold together at {1 - FALSE_ALARMS:.0%} (Bonferroni)."


def methods(subject: Subject) -> list[Paragraph]:
    record = subject.record
    return [
        Paragraph(" ".join(filter(None, [_network(record), _probes(record), _adaptation(record)])), "Model."),
        Paragraph(_output(record), "Output."),
        Paragraph(_test(subject), "Test."),
        Paragraph(_statistics(subject), "Statistics."),
    ]


def _statistics(subject: Subject) -> str:
    """Only what this report goes on to show."""
    sentences = [STATISTICS]
    if subject.result.grades:
        sentences.append(KAPPA)
        if tabled := [one for one in subject.leanings if len(one.table)]:
            sentences += [COMPARISONS[one.basis].format(word=one.word) for one in tabled]
            sentences.append(JOINT_INTERVALS)
    return " ".join(sentences)


def _network(record: Record) -> str:
    settings = record.settings
    names = listed([NETWORKS.get(name, name) for name in settings.backbones], "and")
    if settings.learner:
        state = f"after {_fine_tuned_part(settings)} had been fine-tuned with {LEARNERS[settings.learner]}"
    else:
        state = "with the authors' own weights" if settings.checkpoint else "pretrained and frozen"
    side = record.reduced_side
    reduced = f" Since the images are small, DINOv2-S saw them at {side} × {side}." if side else ""
    return (
        f"The model learnt from {counted(sum(record.counts), 'image')} of “{record.study_name}”, with SEPL's "
        f"{settings.preset} preset and seed {settings.seed}. Each image was resized to 224 × 224 pixels and passed "
        f"through {names}, {state}.{reduced}"
    )


def _fine_tuned_part(settings: Settings) -> str:
    whose = "its" if len(settings.backbones) == 1 else "the first one's"
    if settings.depth == "whole":
        return f"all {whose} layers"
    return f"{whose} last block" if settings.blocks == 1 else f"{whose} last {settings.blocks} blocks"


def _rounds(settings: Settings) -> str:
    if not settings.has_rounds:
        return "on the labels as given, with no semi-supervised round"
    return (
        f"with {counted(settings.rounds, 'round')} of {SEMI_SUPERVISED[settings.semi_supervised]}, in which up to "
        f"{settings.gamma:.0%} of the images, those most in doubt, lost their labels"
    )


def _probes(record: Record) -> str:
    settings = record.settings
    if settings.preset == "paper":
        voters = [member.name for member in record.members if member.influence]
        text = (
            f"Linear probes on its layers were trained {_rounds(settings)}. "
            f"The votes of {listed(voters, 'and')} were merged by "
            f"{AGGREGATORS[settings.aggregator].lower().replace('dawid-skene', 'Dawid-Skene')}. This follows Lu and "
            "Wang (arXiv 2512.10818), with the departures that SEPL's manual lists."
        )
    else:
        text = (
            "Kernel ridge probes on six depths of each network were weighted and calibrated on their out-of-fold "
            "scores, through an estimate of how often labels are wrong, and refitted once on the cleaned labels."
        )
    if record.is_tuned:
        text += (
            " A second DINOv2-S, cut after nine blocks, had its last six tuned on six sevenths of the groups, with "
            "crops and other cameras' looks as augmentation. The remaining seventh set its weight in the answer."
        )
    if settings.flip:
        text += f" As an experiment, {settings.flip:.0%} of the training labels were flipped at random."
    return text


def _adaptation(record: Record) -> str:
    if record.kind != ADAPTED:
        return ""
    return (
        f"That model, “{record.source_name}”, was then adapted on {counted(record.taught, 'labelled image')} of "
        f"“{record.tested_on}”: with its logits as the prior, a temperature, an offset for each class and a Gaussian "
        "process on its features were fitted, and its thresholds were set again."
    )


def _output(record: Record) -> str:
    is_uncorrected = record.settings.preset == "paper" and not record.taught
    correction = "" if is_uncorrected else ", after a correction for how rare each class is"
    text = f"The model gives a chance for each of {len(record.known)} classes and names one{correction}."
    if record.serious:
        serious = listed([record.class_name(label) for label in record.serious], "and")
        text += (
            f" It flags an image for attention when a serious class ({serious}) cannot be ruled out. That threshold "
            f"aims at a sensitivity of {aim(record.settings.sensitivity)}, and no test image's label had a part in it."
        )
    return text + " The figures here are from the image alone, without the patient's details."


def _test(subject: Subject) -> str:
    record = subject.record
    result = subject.result
    word = subject.study.domain_word
    if record.kind == EVALUATION:
        text = f"The model was applied, unchanged, to the labelled images of “{record.tested_on}”."
    elif record.kind == ADAPTED and result.kind == FOLDS:
        text = "The adaptation was tested by five-fold cross-validation."
    elif record.kind == ADAPTED:
        text = "The test images were a random sample, one to a lesion or patient, that the model was never adapted on."
    elif result.kind == FOLDS:
        text = "Each test image was scored by probes that never saw its group, under a calibration from other folds."
    elif result.kind == POOLED:
        text = (
            f"Each {word} in turn was held out and scored by a model trained on the others. The final model "
            "learnt from all."
        )
    else:
        text = f"“{result.domain}” was held out from training and used only for the test."
    renamed = [
        f"{label} as {record.class_name(known)}"
        for label, known in record.class_map.items()
        if known not in ("", label)
    ]
    if record.kind != TRAINED and renamed:
        text += f" Labels were matched as follows: {'; '.join(renamed)}."
    if subject.study.has_groups and record.kind == EVALUATION:
        return text
    if subject.study.has_groups:
        return f"{text} Images of one lesion or patient were never on both sides."
    return f"{text} The study does not say which images share a lesion or patient, so each was taken to be separate."

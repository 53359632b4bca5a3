"""Which of a model's classes each of a study's labels means."""

from collections.abc import Iterable, Mapping

from sepl_core.data import columns, ham10000
from sepl_core.errors import SeplError
from sepl_core.review import state
from sepl_core.workspace import clinic_plan
from sepl_core.workspace.records import Record
from sepl_core.workspace.studies import Study


def labels_of(study: Study) -> list[str]:
    """As imported, and as given in Review."""
    return list(dict.fromkeys([*study.info.classes, *sorted(state.read(study).labels.values())]))


def match(study: Study, model: Record) -> dict[str, str]:
    """For each label, the model's class or "". What the user said outranks a like name."""
    chosen = clinic_plan.read(study).class_map
    spellings = spellings_of(model)

    def class_for(label: str) -> str:
        if chosen.get(label) in model.known:
            return chosen[label]
        if label in model.known:
            return label
        return "" if chosen.get(label) == "" else spellings.get(columns.spelling(label), "")

    return {label: class_for(label) for label in labels_of(study)}


def choose(study: Study, model: Record, wanted: Mapping[str, str]) -> None:
    """Keep the user's own matches with the study, for every later step."""
    labels = {columns.spelling(label): label for label in labels_of(study)}
    spellings = {"": "", **spellings_of(model)}
    plan = clinic_plan.read(study)
    for label, known in wanted.items():
        if columns.spelling(label) not in labels:
            raise SeplError(f'The study has no class "{label}". Its classes: {_listed(labels.values())}.')
        if columns.spelling(known) not in spellings:
            raise SeplError(f'The model has no class "{known}". Its classes: {_listed(model.known)}.')
        exact = label if label in labels.values() else labels[columns.spelling(label)]
        if not known and exact in model.known:
            raise SeplError(f'The model has a class "{exact}", so the study\'s cannot be counted apart from it.')
        plan.class_map[exact] = known if known in model.known else spellings[columns.spelling(known)]
    clinic_plan.write(study, plan)


def choices(study: Study, model: Record) -> dict[str, str]:
    """The labels that a reader can give, each with its name: the study's own, the model's others, and any added."""
    matched = match(study, model)
    added = clinic_plan.read(study).added
    own = {
        label: model.class_name(known) if label == known else study.class_name(label)
        for label, known in matched.items()
    }
    others = {known: model.class_name(known) for known in model.known if known not in matched.values()}
    # In a fixed order, so that a number key keeps its class while labels come in.
    order = list(dict.fromkeys([*study.info.classes, *model.known, *added, *own]))
    named = {label: label for label in added} | others | own
    return {label: named[label] for label in order if label in named}


def accepted(study: Study, model: Record) -> dict[str, str]:
    """One of `choices` for each spelling that a sheet may use."""
    offered = choices(study, model)
    label_for = {known: label for label, known in match(study, model).items()}
    by_model = {text: label_for.get(known, known) for text, known in spellings_of(model).items()}
    return by_model | {columns.spelling(text): label for label, name in offered.items() for text in (name, label)}


def spellings_of(model: Record) -> dict[str, str]:
    synonyms = {word: code for code in model.known for word in ham10000.SYNONYMS.get(code, ())}
    names = {model.class_name(known): known for known in model.known}
    return {columns.spelling(text): known for text, known in (synonyms | names | {k: k for k in model.known}).items()}


def _listed(names: Iterable[str]) -> str:
    return ", ".join(names) or "none"

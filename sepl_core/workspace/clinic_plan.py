"""What a study keeps while a model from elsewhere is tried on it."""

from dataclasses import asdict, dataclass, field

from sepl_core.workspace import files
from sepl_core.workspace.studies import Study

FILE = "clinic.json"


@dataclass
class Plan:
    test: list[str] = field(default_factory=list)
    """The keys of a random sample. No model is adapted on these images, or on their groups."""
    teach: list[str] = field(default_factory=list)
    class_map: dict[str, str] = field(default_factory=dict)
    """The model's class for a label of the study, where the user said so. Empty text means that it has none."""
    added: dict[str, bool] = field(default_factory=dict)
    """Classes that the user added for labelling, and whether each is serious."""

    @property
    def in_turns(self) -> list[str]:
        """In a random order. So neither kind comes first, and whoever stops halfway has half of each."""
        return sorted([*self.test, *self.teach], key=random_rank)


def random_rank(key: str) -> str:
    """An image's key, backwards: as random as the key, and unrelated to any choice that was made by the key."""
    return key[::-1]


def read(study: Study) -> Plan:
    path = study.folder / FILE
    return files.read_as(Plan, path) if path.exists() else Plan()


def write(study: Study, plan: Plan) -> None:
    files.write_json(study.folder / FILE, asdict(plan))

"""Everything that a user can choose about a run."""

from collections.abc import Collection
from dataclasses import dataclass

from sepl_core.errors import SeplError

SMALL_VIT = "vit_small_patch14_dinov2.lvd142m"
BASE_VIT = "vit_base_patch14_dinov2.lvd142m"
CONVNEXT = "convnext_tiny.in12k_ft_in1k"
RESNET = "resnet50.a1_in1k"
PRESETS = {"standard": (SMALL_VIT,), "tuned": (SMALL_VIT,), "best": (BASE_VIT, CONVNEXT), "paper": (RESNET,)}
"""Each preset's frozen networks."""
TUNING_PRESETS = ("tuned", "best")
TUNED_VOTER = "Tuned network"
FEWEST_TO_TUNE = 1000
"""Images. With fewer, too few can be set aside to weigh a tuned network."""
TUNING_PASSES = 6
MOST_TUNING_VIEWS = 120_000
WORST_MISSES = 2
"""Even an unlucky study must not miss more than this many times the serious cases that its aim allows."""
CONTEXT = ("age", "sex", "site")
AGGREGATORS = {"soft": "Soft Dawid-Skene", "hard": "Hard Dawid-Skene", "average": "Average"}
SEMI_SUPERVISED = {"mixmatch": "MixMatch", "softmatch": "SoftMatch"}
LEARNERS = {
    "erm": "ERM",
    "mixup": "Mixup",
    "groupdro": "GroupDRO",
    "irm": "IRM",
    "vrex": "VREx",
    "coral": "CORAL",
    "adrmx": "ADRMX",
    "erm++": "ERM++",
}
STEPS = {"last": 200, "whole": 5000}
RANGES = {
    "flip": (0, 0.9),
    "sensitivity": (0.5, 0.999),
    "gamma": (0, 0.9),
    "rounds": (0, 50),
    "voters": (1, 7),
    "blocks": (1, 12),
    "steps": (1, 1_000_000),
    "learning_rate": (1e-8, 1),
    "weight_decay": (0, 1),
}


@dataclass(frozen=True)
class Settings:
    preset: str = "standard"
    hold_out: str | None = None
    """A domain to test on and not train on."""
    each_domain: bool = False
    """Test on every domain in turn, then train on all."""
    flip: float = 0.0
    seed: int = 0
    backbone: str | None = None
    checkpoint: str | None = None
    sensitivity: float = 0.95
    """The share of serious cases that the attention flag aims to catch."""
    context: tuple[str, ...] = ()
    """Which of the patient's details may be inputs. Each is used only if it helps."""

    # The paper preset. gamma also sets the share of images that any preset calls ambiguous.
    gamma: float = 0.25
    rounds: int = 3
    voters: int = 7
    learn_prior: bool = False
    train_aggregator: str = "soft"
    aggregator: str = "soft"

    # Fine-tuning. None stands for the learner's and the depth's own default.
    learner: str | None = None
    depth: str = "last"
    blocks: int = 1
    steps: int | None = None
    learning_rate: float | None = None
    weight_decay: float = 0.0

    # The paper preset again. Last, so that callers who give the fields by position keep working.
    semi_supervised: str = "mixmatch"

    def __post_init__(self) -> None:
        object.__setattr__(self, "context", tuple(self.context))  # JSON and the command line give a list
        if unknown := set(self.context) - set(CONTEXT):
            raise SeplError(f'The context is any of {", ".join(CONTEXT)}, not "{unknown.pop()}".')
        choices: dict[str, Collection[str]] = {
            "preset": PRESETS,
            "aggregator": AGGREGATORS,
            "train_aggregator": AGGREGATORS,
            "semi_supervised": SEMI_SUPERVISED,
            "depth": STEPS,
        }
        for name, allowed in (choices | ({"learner": LEARNERS} if self.learner else {})).items():
            if getattr(self, name) not in allowed:
                raise SeplError(f'The {name} is one of {", ".join(allowed)}, not "{getattr(self, name)}".')
        for name, (low, high) in RANGES.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise SeplError(f"{name} must be from {low} to {high}, not {value}.")
        if self.hold_out is not None and self.each_domain:
            raise SeplError("Hold out one domain or check each in turn, not both.")
        if self.checkpoint and (self.learner or not self.backbone):
            raise SeplError("A checkpoint needs its architecture as the backbone, and is not fine-tuned further.")

    @property
    def backbones(self) -> tuple[str, ...]:
        """The first is the one that is fine-tuned, or replaced by the user's choice."""
        first, *others = PRESETS[self.preset]
        return tuple(dict.fromkeys((self.backbone or first, *others)))

    @property
    def tunes(self) -> bool:
        """Whether a tuned network joins the frozen ones. It does not where the first is already trained."""
        return self.preset in TUNING_PRESETS and not (self.learner or self.checkpoint)

    @property
    def has_rounds(self) -> bool:
        """Whether semi-supervised rounds run, which need an augmented view of every training image."""
        return self.preset == "paper" and self.rounds > 0

    @property
    def experiment(self) -> str:
        """Names the flipped labels, so that decisions about them never reach the real ones."""
        return f"flip {self.flip:g}, seed {self.seed}" if self.flip else ""

    @property
    def method_name(self) -> str:
        network = LEARNERS[self.learner] if self.learner else "own network" if self.checkpoint else None
        return f"{self.preset} on {network}" if network else self.preset

    @property
    def method_in_full(self) -> str:
        """For the screens, where two runs that learnt differently must not read alike."""
        if self.has_rounds and self.semi_supervised != Settings.semi_supervised:
            return f"{self.method_name} with {SEMI_SUPERVISED[self.semi_supervised]}"
        return self.method_name


def tuning_views(images: int) -> int:
    """How many views of its images a tuned network learns from."""
    return min(TUNING_PASSES * images, MOST_TUNING_VIEWS)

"""One file for each of the paper's base learners."""

from sepl_core.finetune.learners.adrmx import Adrmx
from sepl_core.finetune.learners.coral import Coral
from sepl_core.finetune.learners.erm import Erm
from sepl_core.finetune.learners.erm_plus import ErmPlusPlus
from sepl_core.finetune.learners.groupdro import GroupDro
from sepl_core.finetune.learners.irm import Irm
from sepl_core.finetune.learners.mixup import Mixup
from sepl_core.finetune.learners.vrex import Vrex

BY_NAME: dict[str, type[Erm]] = {
    "erm": Erm,
    "mixup": Mixup,
    "groupdro": GroupDro,
    "irm": Irm,
    "vrex": Vrex,
    "coral": Coral,
    "adrmx": Adrmx,
    "erm++": ErmPlusPlus,
}

"""ERM++: warm the head up first, free the batch norms, average the weights, and retrain on all the data."""

import torch
from torch import Tensor

from sepl_core.finetune.learners.erm import Erm, risks

WARM_UP = 0.1
"""The share of the steps in which only the head learns."""


class ErmPlusPlus(Erm):
    batch = 32
    average_from = 0.12
    retrain_on_all = True

    def loss(self, inputs: Tensor, labels: Tensor, progress: float) -> Tensor:
        self.featurizer.train(progress >= WARM_UP)
        with torch.set_grad_enabled(progress >= WARM_UP):
            features = self.encode(inputs)
        return risks(self.head(features), labels).mean()

"""The baseline: what a user would write with timm, scikit-learn, cleanlab and pytorch-grad-cam."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image
from torchvision import transforms

from sepl_core.settings import SMALL_VIT

PREPARE = transforms.Compose(
    [
        transforms.Resize((224, 224)),
        transforms.ToTensor(),
        transforms.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD),
    ]
)
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Images(torch.utils.data.Dataset):
    def __init__(self, items: Sequence[Path] | np.ndarray) -> None:
        self.items = items

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> torch.Tensor:
        item = self.items[index]
        return PREPARE((Image.open(item) if isinstance(item, Path) else Image.fromarray(item)).convert("RGB"))


def backbone(name: str, classes: int = 0) -> Any:
    return (
        timm.create_model(name, pretrained=True, num_classes=classes, **({"img_size": 224} if "vit" in name else {}))
        .eval()
        .to(DEVICE)
    )


@torch.no_grad()
def features(model: Any, items: Sequence[Path] | np.ndarray) -> np.ndarray:
    workers = 2 if DEVICE == "cuda" else 0  # on a CPU they would take seconds to start, and then the network's cores
    loader = torch.utils.data.DataLoader(Images(items), batch_size=32, num_workers=workers)
    return torch.cat([model(batch.to(DEVICE)).cpu() for batch in loader]).numpy()


def answer_with_maps(model: Any, path: Path) -> None:
    from pytorch_grad_cam import GradCAM

    inputs = Images([path])[0][None].to(DEVICE)
    with torch.no_grad():
        model(inputs).softmax(1)
    for block in model.blocks[1::2]:
        with GradCAM(
            model, [block.norm1], lambda tokens: tokens[:, 1:].unflatten(1, (16, 16)).permute(0, 3, 1, 2)
        ) as cam:
            cam(inputs, None)


def read(path: Path) -> tuple[Sequence[Path] | np.ndarray, np.ndarray]:
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            return arrays["train_images"], arrays["train_labels"].ravel()
    paths = sorted(path.glob("*/*.jpg"))
    return paths, np.unique([one.parent.name for one in paths], return_inverse=True)[1]


def suspects_and_model(path: Path) -> None:
    from cleanlab.filter import find_label_issues
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    images, labels = read(path)
    vectors = features(backbone(SMALL_VIT), images)
    classifier = LogisticRegression(alpha=100, max_iter=1000)
    probabilities = cross_val_predict(classifier, vectors, labels, cv=5, method="predict_proba")
    find_label_issues(labels, probabilities, return_indices_ranked_by="self_confidence")
    CalibratedClassifierCV(classifier).fit(vectors, labels)


if __name__ == "__main__":
    suspects_and_model(Path(sys.argv[1]))

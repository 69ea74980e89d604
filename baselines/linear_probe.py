import warnings

import torch
import torch.nn.functional as F
from torch import Tensor

import fsbench
from fsbench.nn import linear_head, output_shape, support_labels, unit_length


@fsbench.register("linear-probe")
class LinearProbe(fsbench.Method):
    """Logistic regression on each episode, over a backbone that learnt to classify the training classes."""

    source = "after Tian et al., 2020"
    fidelity = "specified"
    traits = fsbench.Traits(tied_to_classes=True)

    def __init__(self, classes: int = 64, regulariser: float = 1.0) -> None:
        if regulariser <= 0:
            raise fsbench.UsageError(f"regulariser must be above 0, not {regulariser}.")
        super().__init__()
        self.regulariser = regulariser
        self.head = linear_head(output_shape(self.backbone), classes)

    def training_step(self, lesson: fsbench.Lesson) -> Tensor:
        labels = lesson.classes[:, None].expand(lesson.features.shape[:2])
        return F.cross_entropy(self.head(lesson.features.flatten(0, 1)), labels.flatten())

    def score(self, support: Tensor, query: Tensor) -> Tensor:
        from sklearn.linear_model import LogisticRegression

        examples = unit_length(support.detach().flatten(0, 1).flatten(1)).cpu().double()
        if not examples.isfinite().all():
            return query.new_full((len(query), len(support)), torch.nan)
        # The best weights lie in the examples' span, which has far fewer dimensions than the features.
        basis = torch.linalg.qr(examples.mT).Q
        regression = LogisticRegression(alpha=self.regulariser, max_iter=1000)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # It doubts labels that never repeat.
            regression.fit((examples @ basis).numpy(), support_labels(support).cpu().numpy())
        weights, bias = basis @ torch.from_numpy(regression.coef_).mT, torch.from_numpy(regression.intercept_)
        scores = unit_length(query.flatten(1)) @ weights.to(query) + bias.to(query)
        return scores if len(support) > 2 else torch.cat([-scores, scores], dim=1) / 2  # Two classes get one column.

from collections.abc import Sequence

import torch
from torch import Tensor

import fsbench
from fsbench.nn import nearest, nearest_with_indices, sampled


@fsbench.register("dlda")
class DLDA(fsbench.LocalDescriptorMethod):
    """DN4, with each neighbour weighted by how typical it is of its class, and by how near it is."""

    source = "Song et al., 2023"
    fidelity = "reconstructed"

    def __init__(self, k: int = 1, temperature: float = 0.1, max_weight: float = 1.05) -> None:
        if temperature <= 0 or max_weight < 1:
            raise fsbench.UsageError("temperature must be above 0, and max_weight at least 1.")
        super().__init__(k)
        self.temperature, self.max_weight = temperature, max_weight

    def score_each_k(self, support: Tensor, query: Tensor, ks: Sequence[int]) -> Tensor:
        classes, (query, factor) = support.flatten(1, 2), sampled(query)
        found = nearest_with_indices(query, classes, max(ks))
        cosines, places = (part.permute(2, 3, 0, 1) for part in found)  # [way, k, n, m]
        scores = []
        for k, weights in zip(ks, self.support_weights(classes.detach(), ks), strict=True):
            typicality = weights.gather(1, places[:, :k].flatten(1)).view_as(cosines[:, :k])
            nearness = k * (cosines[:, :k] / self.temperature).softmax(1)
            scores.append((nearness * typicality * cosines[:, :k]).sum((1, 3)).mT)
        return factor * torch.stack(scores)

    def support_weights(self, classes: Tensor, ks: Sequence[int]) -> list[Tensor]:
        """classes [way, s, d] -> for each k, intra / inter [way, s], bounded, and of mean 1 in each class."""
        way, size, _ = classes.shape
        if max(ks) >= size:
            raise fsbench.UsageError(f"k = {max(ks)} is out of range: a descriptor has {size - 1} others in its class.")
        cosines = nearest(classes, classes, max(ks) + 1)  # [way, s, way, k + 1]
        own = torch.eye(way, dtype=torch.bool, device=classes.device)[:, None, :, None]
        intra = cosines.diagonal(dim1=0, dim2=2).permute(2, 0, 1)[..., 1:]  # The nearest is the descriptor itself.
        inter = cosines.masked_fill(own, -1).flatten(2).topk(max(ks)).values
        ratios = (intra[..., :k].mean(2) / inter[..., :k].mean(2).clamp_min(1e-6) for k in ks)
        bounded = (ratio.clamp(1 / self.max_weight, self.max_weight) for ratio in ratios)
        return [weights / weights.mean(1, keepdim=True) for weights in bounded]

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import fsbench
from fsbench.nn import linear_head, output_shape

WIDTH, HIDDEN = 64, 8


@fsbench.register("relationnet")
class RelationNet(fsbench.Method):
    """A small network that scores a query's map beside the sum of a class's maps."""

    source = "Sung et al., 2018"
    fidelity = "specified"
    footnote = "BatchNorm uses its stored statistics in the test, where its authors' code uses those of the queries"
    traits = fsbench.Traits(tied_to_shot=True)
    grain = "local"

    def __init__(self, shot: int = 1) -> None:
        super().__init__()
        channels, height, width = output_shape(self.backbone)
        self.join = nn.Conv2d(2 * channels, WIDTH, 3, padding=1, bias=False)
        blocks = nn.Sequential(
            *_after_convolution(), nn.Conv2d(WIDTH, WIDTH, 3, padding=1, bias=False), *_after_convolution()
        )
        head = linear_head(output_shape(blocks, (WIDTH, height, width)), HIDDEN)
        self.relation = nn.Sequential(blocks, head, nn.ReLU(), nn.Linear(HIDDEN, 1))

    def score(self, support: Tensor, query: Tensor) -> Tensor:
        # A convolution of two joined maps is the sum of its halves on each, so no pair of maps is ever joined.
        classes, queries = (
            F.conv2d(maps.contiguous(memory_format=torch.channels_last), half, padding=1)
            for maps, half in zip((support.sum(1), query), self.join.weight.chunk(2, dim=1), strict=True)
        )
        pairs = (queries.movedim(1, 3)[:, None] + classes.movedim(1, 3)).flatten(0, 1).movedim(3, 1)
        relations: Tensor = self.relation(pairs).view(len(query), len(support))
        return relations.sigmoid()

    def loss(self, support: Tensor, query: Tensor, labels: Tensor, logit_scale: float | None) -> Tensor:
        scores = self.score(support, query)
        return F.mse_loss(scores, torch.zeros_like(scores).scatter_(1, labels[:, None], 1))


def _after_convolution() -> tuple[nn.Module, ...]:
    return nn.BatchNorm2d(WIDTH), nn.MaxPool2d(2), nn.ReLU(inplace=True)

"""The plain baseline: each method in the obvious way. The oracle for values and gradients, and the benchmarks' mark."""

import torch
import torch.nn.functional as F
from torch import nn


def conv4(pools=2, width=64):
    layers = []
    for block in range(4):
        layers += [nn.Conv2d(width if block else 3, width, 3, padding=1, bias=False), nn.BatchNorm2d(width)]
        layers += [nn.LeakyReLU(0.2, inplace=True)] + [nn.MaxPool2d(2)] * (block < pools)
    return nn.Sequential(*layers)


def copy_of(backbone, pools=2):
    plain = conv4(pools, backbone[0].conv.out_channels).to(next(backbone.parameters()).dtype)
    plain.load_state_dict(dict(zip(plain.state_dict(), backbone.state_dict().values(), strict=True)))
    return plain


def descriptors(maps):
    return F.normalize(maps.flatten(2).mT, dim=2)


def nearest(query, support, k):
    """query [n, m, d], support [classes, s, d] -> [n, m, classes, k], through the whole similarity tensor."""
    return (query[:, None] @ support.mT).topk(k, dim=3).values.transpose(1, 2)


def bdla_scores(support, query, k, forward_share=0.5):
    """support [way, shot, m, d], query [n, m, d]"""
    cosines = query[:, None] @ support.flatten(1, 2).mT
    forward, backward = (cosines.topk(k, dim=dim).values.sum((2, 3)) for dim in (3, 2))
    return forward_share * forward + (1 - forward_share) * backward / support.shape[1]


def dlda_scores(support, query, k, temperature=0.1, max_weight=2):
    classes = support.flatten(1, 2)
    weights = []
    for c, own in enumerate(classes.detach()):
        others = torch.cat([classes[:c], classes[c + 1 :]]).flatten(0, 1).detach()
        intra, inter = (own @ own.T).topk(k + 1).values[:, 1:], (own @ others.T).topk(k).values
        ratio = (intra.mean(1) / inter.mean(1)).clamp(1 / max_weight, max_weight)
        weights.append(ratio / ratio.mean())
    cosines, places = (query[:, None] @ classes.mT).topk(k, dim=3)
    typicality = torch.stack(weights)[torch.arange(len(classes), device=places.device)[:, None, None], places]
    return (k * (cosines / temperature).softmax(3) * typicality * cosines).sum((2, 3))


def madn4_embed(method, backbone, images):
    maps, stages = images, iter(method.attention)
    for layer, following in zip(backbone, [*backbone[1:], None], strict=True):
        maps = layer(maps)
        if following is None or isinstance(following, nn.Conv2d):
            cbam = next(stages)
            maps = maps * (cbam.channel(maps.mean((2, 3))) + cbam.channel(maps.amax((2, 3)))).sigmoid()[..., None, None]
            gate = cbam.spatial(torch.stack([maps.mean(1), maps.amax(1)], 1)).sigmoid()
            maps = maps * gate
    return descriptors(maps) * (gate / gate.mean((2, 3), keepdim=True)).flatten(2).mT


def ldca_embed(method, backbone, images):
    local, context = backbone(images), method.context
    pooled = F.adaptive_avg_pool2d(local, method.pool)
    tokens = context.transformer(context.patches(F.unfold(pooled, 16, stride=16).mT) + context.positions)
    grid = method.fit_context(tokens).mT.unflatten(2, (method.pool // 16, -1))
    gate = method.gate(local if method.gate_from == "map" else pooled).relu()
    grid, gate = (F.interpolate(each, local.shape[2:], mode="bilinear") for each in (grid, gate))
    local = method.fit_local(local.movedim(1, 3)).movedim(3, 1)
    return descriptors(gate * local + grid if method.gate_scales == "local" else local + gate * grid)


class Method(nn.Module):
    """The plain form of one of the six, with the weights of `method`, whose own computations it never calls."""

    def __init__(self, name, method):
        super().__init__()
        self.name, self.method = name, method
        self.backbone = copy_of(method.backbone, pools=4 if name == "protonet" else 2)

    def forward(self, images, way, shot):
        """images: all support images by class, then the queries."""
        method = self.method
        if embed := {"madn4": madn4_embed, "ldca": ldca_embed}.get(self.name):
            features = embed(method, self.backbone, images)
        else:
            features = (
                self.backbone(images).flatten(1) if self.name == "protonet" else descriptors(self.backbone(images))
            )
        support, query = features[: way * shot].unflatten(0, (way, shot)), features[way * shot :]
        if self.name == "protonet":
            return -(query[:, None] - support.mean(1)).square().sum(2)
        if self.name == "bdla":
            return bdla_scores(support, query, method.k, method.forward_share)
        if self.name == "dlda":
            return dlda_scores(support, query, method.k, method.temperature, method.max_weight)
        classes = F.normalize(support, dim=3) if self.name == "madn4" else support
        return nearest(query, classes.flatten(1, 2), method.k).sum((1, 3))


def relation_scores(method, support, query):
    classes = support.sum(1)
    pairs = torch.stack([torch.cat([each, image]) for image in query for each in classes])
    return method.relation(method.join(pairs)).view(len(query), -1).sigmoid()


def gnn_scores(method, support, query):
    way, shot, _ = support.shape
    labels = F.pad(torch.eye(way).repeat_interleave(shot, 0), (0, 0, 1, 0)).to(query)
    nodes = torch.stack([torch.cat([torch.cat([image[None], support.flatten(0, 1)]), labels], 1) for image in query])

    def convolve(layer):
        edges = layer.edges((nodes[:, None] - nodes[:, :, None]).abs().flatten(0, 2)).view(len(nodes), len(labels), -1)
        edges = (edges - 1e8 * torch.eye(len(labels)).to(edges)).softmax(2)
        return layer.update(torch.cat([nodes, edges @ nodes], 2))

    for layer, norm in zip(method.layers, method.norms, strict=True):
        nodes = torch.cat([nodes, F.leaky_relu(norm(convolve(layer).mT).mT)], 2)
    return convolve(method.last)[:, 0]

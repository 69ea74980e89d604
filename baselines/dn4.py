from collections.abc import Mapping
from typing import Any

from torch import Tensor

import fsbench

AUTHORS_LAYERS = {
    f"features.{first + offset}": f"backbone.{block}.{layer}"
    for block, first in enumerate([0, 4, 8, 11])
    for offset, layer in enumerate(["conv", "norm"])
}


@fsbench.register("dn4")
class DN4(fsbench.LocalDescriptorMethod):
    """The sum of each query descriptor's k largest cosines with a class's descriptors."""

    source = "Li et al., 2019"
    fidelity = "verified"

    @classmethod
    def adopt_weights(cls, state: Mapping[str, Tensor]) -> tuple[dict[str, Any], dict[str, Tensor]] | None:
        parts = {name: name.removeprefix("module.").rpartition(".") for name in state}
        if {layer for layer, _, _ in parts.values()} != AUTHORS_LAYERS.keys():
            return None
        renamed = {f"{AUTHORS_LAYERS[layer]}.{field}": state[name] for name, (layer, _, field) in parts.items()}
        return {"k": 3}, renamed  # Their files do not store k, and the published ones were trained with 3.

"""A training step, recorded as a CUDA graph: launching its small kernels one by one takes longer than running them."""

from collections.abc import Callable, Hashable

import torch
from torch import Tensor

# A replay runs no Python, so a method that counts its steps or draws numbers on the host would silently learn something
# else. These are the digests of source that does neither. An edit, or a user's backbone, changes the digest.
REPLAYABLE = {
    "f134aab0652fc62c",  # bdla
    "6a87136f842cf44e",  # dlda
    "5d7b6e7edf3ef21c",  # dn4
    "2f8f232cf0985fd2",  # frn
    "54632564cfe97a1f",  # gnn
    "544c0584f79ae6de",  # ldca
    "5f7ec9f7f54547fa",  # madn4
    "92d034ee82a15ce4",  # maml
    "01295b997c57195d",  # matchingnet
    "ad816c5b12fe9756",  # meta-sgd
    "20f975e9830209fc",  # protonet
    "71e5597b7b7ff843",  # r2d2
    "9adf9dfc3b5cbabc",  # relationnet
    "bfe2397a3919c708",  # tpn
}


class Replay:
    """Calls `work` on tensors, and repeats that call's kernels for as long as the `circumstances` stay the same."""

    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.Stream(device)
        self._recordings: dict[Hashable, tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}

    def __call__(self, work: Callable[[list[Tensor]], Tensor], inputs: list[Tensor], circumstances: Hashable) -> Tensor:
        key = circumstances, *(tensor.shape for tensor in inputs)
        with torch.cuda.device(self._stream.device):
            if key not in self._recordings:
                return self._run_and_record(work, inputs, key)
            graph, slots, result = self._recordings[key]
            for slot, tensor in zip(slots, inputs, strict=True):
                slot.copy_(tensor)
            graph.replay()
            return result.clone()

    def forget(self) -> None:
        """Free the graph's memory."""
        self._recordings.clear()

    def _run_and_record(self, work: Callable[[list[Tensor]], Tensor], inputs: list[Tensor], key: Hashable) -> Tensor:
        """The run also compiles kernels and fills caches, which a recording cannot do. Recording changes no tensor."""
        self.forget()
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            result = work(inputs)
        graph, slots = torch.cuda.CUDAGraph(), [torch.empty_like(tensor) for tensor in inputs]
        with torch.cuda.graph(graph, stream=self._stream):  # It starts by waiting for the device.
            recorded = work(slots)
        self._recordings[key] = graph, slots, recorded
        return result

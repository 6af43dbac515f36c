"""A step's forward and backward pass as a CUDA graph. Its small kernels take longer to launch than to run."""

from collections.abc import Callable

import torch
from torch import Tensor

from cswm_rl.data.batches import Batch

EAGER_STEPS = 3  # Libraries set themselves up in the first steps, which cannot be recorded.

Differentiate = Callable[[Batch], dict[str, Tensor]]


class Replayed:
    """Stands in for ``differentiate``, whose gradients then stay at the same addresses."""

    def __init__(self, differentiate: Differentiate, device: torch.device) -> None:
        self._differentiate, self._device, self._calls = differentiate, device, 0
        self._graph, self._stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(device)

    def __call__(self, batch: Batch) -> dict[str, Tensor]:
        self._calls += 1
        with torch.cuda.device(self._device):
            if self._calls <= EAGER_STEPS:
                self._stream.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(self._stream):
                    terms = self._differentiate(batch)
                torch.cuda.current_stream().wait_stream(self._stream)
                return terms
            if self._calls == EAGER_STEPS + 1:
                self._batch = batch
                self._graph.register_generator_state(batch.generator)
                with torch.cuda.graph(self._graph, stream=self._stream):
                    self._terms = self._differentiate(batch)
            for name, value in vars(batch).items():
                if isinstance(value, Tensor):
                    getattr(self._batch, name).copy_(value)
            self._graph.replay()
            return dict(zip(self._terms, torch.stack(list(self._terms.values())), strict=True))

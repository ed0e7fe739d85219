"""The forward and backward pass. On a GPU it is replayed as a CUDA graph, which spares a launch for each kernel."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from harness.learners.neural.batches import Batch

WARM_UP_PASSES = 3


class Gradients:
    def __init__(self, net: nn.Module, backward: Callable[[Batch], Tensor], use_graph: bool) -> None:
        """`backward` adds a batch's gradients to the net's weights, and returns its loss."""
        self.net, self.backward, self.use_graph = net, backward, use_graph
        self.graph: _Graph | None = None

    def __call__(self, batch: Batch) -> Tensor:
        if self.use_graph and not (self.graph and self.graph.fits(batch)):
            self._capture(batch)
        if self.graph:
            return self.graph.replay(batch)
        self.net.zero_grad()
        return self.backward(batch)

    def _capture(self, batch: Batch) -> None:
        self.release()
        try:
            with torch.cuda.stream(torch.cuda.current_stream()):  # a capture that fails stays on its own stream
                self.graph = _Graph(self.net, self.backward, batch)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            print(f"Training without a CUDA graph, which could not be captured: {error}")
            self.use_graph = False

    def release(self) -> None:
        self.graph = None
        self.net.zero_grad()
        torch.cuda.empty_cache()


class _Graph:
    def __init__(self, net: nn.Module, backward: Callable[[Batch], Tensor], batch: Batch) -> None:
        self.batch = batch
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(WARM_UP_PASSES):
                backward(batch)
                net.zero_grad()
        torch.cuda.current_stream().wait_stream(side)
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph):
            self.loss = backward(batch)

    def fits(self, batch: Batch) -> bool:
        return batch.x.shape == self.batch.x.shape and (batch.real is None) == (self.batch.real is None)

    def replay(self, batch: Batch) -> Tensor:
        for captured, new in zip(self.batch, batch, strict=True):
            if captured is not None and new is not None:
                captured.copy_(new)
        self.graph.replay()
        return self.loss.clone()

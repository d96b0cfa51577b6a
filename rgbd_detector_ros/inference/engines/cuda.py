"""CUDA: the network's few hundred kernels, HHA included, replayed as one captured graph."""

from __future__ import annotations

import logging

import torch
from torch import Tensor

from rgbd_detector_ros.inference.engines.eager import EagerEngine
from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.networks.network import Network

_WARM_UP_RUNS = 3


class CudaEngine(EagerEngine):
    def __init__(
        self, network: Network, architecture: Architecture, device: torch.device, precision: str
    ) -> None:
        super().__init__(network, architecture, device, precision)
        self._captured: tuple[torch.cuda.CUDAGraph, Tensor] | None = None
        try:
            # Without TF32, so that fp32 means fp32.
            exact = torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False)
            with torch.cuda.device(self._uploaded.device), exact:
                self._captured = self._capture()
            self.name += ", captured graph"
        except RuntimeError as error:
            logging.getLogger(__name__).warning("no CUDA graph, so plain CUDA is used: %s", error)

    def compute(self) -> Tensor:
        if self._captured is None:
            return super().compute()
        graph, outputs = self._captured
        with torch.cuda.device(outputs.device):
            graph.replay()
        return outputs

    def _capture(self) -> tuple[torch.cuda.CUDAGraph, Tensor]:
        # Libraries choose kernels and allocate on first use, which must not happen in a capture.
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(_WARM_UP_RUNS):
                self.compute()
        torch.cuda.current_stream().wait_stream(stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            outputs = self.compute()
        return graph, outputs

"""Adam, alone or with Muon for the hidden convolutions."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from tta.engine.device import has_bfloat16

_MUON_RATE, _MUON_WEIGHT_DECAY = 3, 0.04
"""Muon's rate is this multiple of Adam's. The decay then holds each layer's gain near 1, as no norm does."""


class _WithoutBfloat16(TorchFunctionMode):
    """Torch's Muon always multiplies in bfloat16. Emulated, that takes longer than the rest of a step."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is Tensor.bfloat16 or (function is Tensor.to and kwargs.get("dtype") is torch.bfloat16):
            return args[0].clone()
        return function(*args, **kwargs)


class Optimiser:
    """Muon evens out the spectrum of a layer's update, which lets a network without norms learn quickly."""

    def __init__(self, network: nn.Module, *, muon: bool, weight_decay: float) -> None:
        # The first and last layers have too few channels to have a spectrum.
        hidden = {p for p in network.parameters() if muon and p.ndim == 5 and min(p.shape[:2]) > 2}
        self._matrices = {p: _as_matrix(p.detach()) for p in network.parameters() if p in hidden}
        others = [p for p in network.parameters() if p not in hidden]
        self._parts: list[torch.optim.Optimizer] = [
            torch.optim.Adam(others, weight_decay=weight_decay, foreach=True)
        ]
        if muon:
            matrices = list(self._matrices.values())
            self._parts.append(torch.optim.Muon(matrices, weight_decay=_MUON_WEIGHT_DECAY))
        self._parameters = list(network.parameters())
        self._precision = nullcontext if has_bfloat16(self._parameters[0].device) else _WithoutBfloat16

    def step(self, loss: Tensor, scaler: torch.GradScaler, *, learning_rate: float, max_norm: float) -> None:
        scaler.scale(loss).backward()
        for kernel, matrix in self._matrices.items():
            matrix.grad = None if kernel.grad is None else _as_matrix(kernel.grad)
        for part, factor in zip(self._parts, (1, _MUON_RATE), strict=False):
            part.param_groups[0]["lr"] = factor * learning_rate
            scaler.unscale_(part)
        nn.utils.clip_grad_norm_(self._parameters, max_norm)
        for parameter in self._parameters:
            if parameter.grad is not None:  # an overflow is cleared blindly: asking would stall the GPU
                parameter.grad.nan_to_num_(0, 0, 0)
        with self._precision():
            for part in self._parts:
                part.step()
        scaler.update()
        for parameter in self._parameters:
            parameter.grad = None

    def states(self) -> list[dict[str, Any]]:
        """Adam's, then Muon's if it is used."""
        return [part.state_dict() for part in self._parts]

    def load(self, states: list[dict[str, Any]]) -> None:
        """Only the momenta: stored settings may be on another scale than `step`'s learning rate."""
        for part, state in zip(self._parts, states, strict=True):
            part.load_state_dict(part.state_dict() | {"state": state["state"]})


def _as_matrix(kernel: Tensor) -> Tensor:
    """A view of a channels-last kernel, as torch's Muon takes only matrices."""
    return kernel.movedim(1, -1).view(len(kernel), -1)

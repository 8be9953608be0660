"""The U-net's layers. Importing this module imports torch."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from torch.nn import functional


class Network(nn.Module):
    """Images (b, 1, rows, columns) of any size to logits of the same size.

    Each level has `widths[i]` channels and half the resolution of the one above (Ronneberger et al., 2015).
    """

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.down = nn.ModuleList(_block(inner, outer) for inner, outer in itertools.pairwise([1, *widths]))
        rising = list(itertools.pairwise(widths[::-1]))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(deep, wide, 2, stride=2) for deep, wide in rising)
        self.up = nn.ModuleList(_block(2 * wide, wide) for _, wide in rising)
        self.head = nn.Conv2d(widths[0], 1, 1)

    def forward(self, images: Any) -> Any:
        rows, columns = images.shape[-2:]
        multiple = 2 ** len(self.up)
        features = functional.pad(images, (0, -columns % multiple, 0, -rows % multiple), mode="replicate")
        skipped = [self.down[0](features)]
        for block in self.down[1:]:
            skipped.append(block(functional.max_pool2d(skipped[-1], 2)))
        features = skipped.pop()
        for enlarge, block in zip(self.enlarge, self.up, strict=True):
            features = block(torch.cat([enlarge(features), skipped.pop()], dim=1))
        return self.head(features)[..., :rows, :columns]


def _block(inputs: int, outputs: int) -> Any:
    # Group normalisation, because a batch is one image.
    return nn.Sequential(
        *itertools.chain.from_iterable(
            (nn.Conv2d(width, outputs, 3, padding=1, bias=False), nn.GroupNorm(2, outputs), nn.ReLU(inplace=True))
            for width in (inputs, outputs)
        )
    )

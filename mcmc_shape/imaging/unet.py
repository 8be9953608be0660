"""A U-net that finds a region, such as bone, in 2D images."""

import math
from collections.abc import Sequence
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array
from mcmc_shape.extras import import_extra
from mcmc_shape.geometry.image import Image, as_image

MOST_LEVELS, MOST_CHANNELS, MOST_PIXELS = 8, 1024, 50_000_000

FORMAT, FORMAT_VERSION = "U-net", 1


class Validation(NamedTuple):
    """On `count` images left out of training: the mean Dice score, and the std of the edges' error in pixels."""

    count: int  # type: ignore[assignment]
    dice: float
    edge_std: float


class UNet:
    """A network with its `validation` score. `train_unet` makes one, and `read_unet` reads a saved one.

    `pixel` is the size of the training images' pixels, if they had one. The network works on pixels that are `shrink`
    times as large. `device` is by default a GPU if there is one.
    """

    def __init__(
        self,
        widths: Sequence[int],
        validation: Validation | None = None,
        pixel: float | None = None,
        shrink: float = 1.0,
        device: str | None = None,
    ) -> None:
        torch = import_extra("torch", "unet")
        from mcmc_shape.imaging.network import Network

        self.widths, self.validation, self.pixel = [int(width) for width in widths], validation, pixel
        if not 1 < len(self.widths) <= MOST_LEVELS or any(w % 2 or not 0 < w <= MOST_CHANNELS for w in self.widths):
            raise ValueError(
                f"widths must be 2 to {MOST_LEVELS} even numbers of channels up to {MOST_CHANNELS}, not {self.widths}."
            )
        if not 1 <= shrink < math.inf:
            raise ValueError(f"shrink must be at least 1, but it is {shrink}.")
        self.shrink = shrink
        try:
            self.device = torch.empty(0, device=device or ("cuda" if torch.cuda.is_available() else "cpu")).device
        except (RuntimeError, AssertionError, ImportError) as error:
            raise ValueError(f"torch cannot use the device {device!r} here. Leave it out, or give cpu.") from error
        self.network = Network(self.widths).to(self.device, memory_format=torch.channels_last)

    def predict(self, image: Image | ArrayLike) -> Image:
        """Each pixel's probability of lying in the region, on the image's grid."""
        import torch
        from torch.nn.functional import interpolate

        grid = as_image(image)
        values, shape = self.as_input(grid), grid.array.shape
        with torch.inference_mode():
            scaled = interpolate(values, self.working_shape(grid), mode="bilinear", antialias=True)
            logits = interpolate(self.network(scaled), shape, mode="bilinear")
            return grid.with_array(logits.sigmoid()[0, 0].cpu().numpy())

    def working_shape(self, image: Image) -> tuple[int, ...]:
        """The image's shape at the resolution that the network knows."""
        counts = image.size * image.spacing / self.pixel if self.pixel and has_spacing(image) else image.size
        shape = tuple(max(2, round(count / self.shrink)) for count in counts[::-1])
        if math.prod(shape) > MOST_PIXELS:
            raise ValueError(
                f"At the U-net's resolution {image!r} would have {math.prod(shape):,} pixels, and the limit is "
                f"{MOST_PIXELS:,}. Check its spacing, crop it, or train with a larger `shrink`."
            )
        return shape

    def edge_std(self, image: Image) -> float:
        """How far the edges found in this image may lie from the true outline, in its unit."""
        if self.validation is None:
            raise ValueError("This U-net was trained with validation=0, so its edges' error is unknown. Give std.")
        return (
            self.validation.edge_std * image.pixel * math.sqrt(image.array.size / math.prod(self.working_shape(image)))
        )

    def as_input(self, image: Image) -> Any:
        """The image as a tensor (1, 1, rows, columns) with mean 0 and std 1."""
        import torch

        if image.dim != 2:
            raise ValueError(f"The U-net takes 2D grey images, but this one has shape {image.array.shape}.")
        values = image.array.astype(np.float32)
        if values.min() == values.max():
            raise ValueError("The image is blank, so it has no edges.")
        return torch.from_numpy((values - values.mean()) / values.std())[None, None].to(self.device)

    @property
    def weights(self) -> dict[str, Array]:
        return {name: tensor.cpu().numpy() for name, tensor in self.network.state_dict().items()}

    def save(self, path: str | PathLike[str]) -> None:
        """Write an HDF5 file of plain arrays. See `read_unet`."""
        from mcmc_shape.io.versioned import write_versioned

        header = {name: getattr(self, name) for name in ("widths", "validation", "pixel", "shrink")}
        write_versioned(path, FORMAT, FORMAT_VERSION, header, self.weights)

    def __repr__(self) -> str:
        score = "not validated"
        if self.validation is not None:
            count, dice, std = self.validation
            score = f"Dice {dice:.3f} and edges within {std:.2f} px on {count} images left out"
        return f"UNet(widths {'-'.join(map(str, self.widths))}, {score})"


def has_spacing(image: Image) -> bool:
    """A spacing of exactly 1 is what an image gets when its size is unknown."""
    return bool((image.spacing != 1).any())

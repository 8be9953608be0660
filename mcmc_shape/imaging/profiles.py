"""How an image looks across a boundary, place by place, and finding that look again."""

import math
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array, as_ids, as_positive
from mcmc_shape.geometry.anchors import Anchors
from mcmc_shape.geometry.image import Image
from mcmc_shape.geometry.rays import Rays
from mcmc_shape.imaging.boundary import Candidates

FORMAT, FORMAT_VERSION = "set of profiles", 2
FEATURES = ("gradient", "intensity")
MAX_PROFILES, MAX_LENGTH = 100_000, 101
# Pixel noise that is always allowed for, as a share of the profiles' contrast: training images may have had none.
_RIDGE = 0.15
# A match must be this many times likelier than noise to count half.
_CONVINCING = 20.0
# The spread of a true boundary's log contrast about the expected one.
_CONTRAST_STD = 0.6
# A match loses weight as this power of its odds against the best on its ray.
_RIVALRY = 0.3
# In spacings: how far another image's grid and noise move all matches, which a few training cases cannot show.
_BIAS = 0.03


class Profiles:
    """At each of p places on a model, the `means` (p, L) and `covariances` (p, L, L) of L values along the normal.

    The values lie `spacing` apart, from inside to outside, and each is averaged over `width` sideways.
    With the `feature` "gradient" they are slopes, and an image may be brighter or have more contrast than the
    training images. With "intensity" they are the image's own values, which must then compare, as in CT.
    `anchors` are the places, on a model of `n_points` points.

    `error` holds the std by which the profiles missed the boundary in training images that they had not seen,
    and the std of independent errors that would mislead a fit as much. `misses` (p,) is that std place by place,
    which counts where it is more, and `bias` the std of a case's mean error, which no fit could notice.
    """

    def __init__(
        self,
        anchors: Anchors,
        n_points: int,
        means: ArrayLike,
        covariances: ArrayLike,
        spacing: float,
        feature: str,
        width: float,
        error: tuple[float, float],
        misses: ArrayLike = 0.0,
        bias: float = 0.0,
    ) -> None:
        self.means, self.covariances = np.array(means, np.float64), np.array(covariances, np.float64)
        self.anchors = anchors._replace(ids=as_ids(anchors.ids, n_points, "The profiles' point ids"))
        self.n_points, self.feature, self.width, self.error = int(n_points), feature, float(width), error
        self.spacing = as_positive(spacing, "The profiles' spacing")
        check_feature(feature)
        shape = self.means.shape
        if len(shape) != 2 or not (0 < shape[0] <= MAX_PROFILES and 2 + (feature == "intensity") < shape[1]):
            raise ValueError(f"There must be 1 to {MAX_PROFILES:,} profiles of several values, not means of {shape}.")
        places = self.anchors.ids.shape
        if self.covariances.shape != (*shape, shape[1]) or places[:1] != shape[:1] or anchors.weights.shape != places:
            raise ValueError(
                f"The profiles' means have shape {shape}, which does not go with covariances of "
                f"{self.covariances.shape} and {len(self.anchors.ids)} places."
            )
        self.misses, self.bias = np.full(shape[0], misses, np.float64), float(bias)
        numbers = self.means, self.covariances, anchors.weights, self.misses, [width, bias, *error]
        if not all(np.isfinite(own).all() for own in numbers):
            raise ValueError("The profiles have NaN or infinite values.")
        if not self._templates[0].any():
            raise ValueError("The profiles are all flat, so they show no boundary.")

    def __len__(self) -> int:
        return len(self.means)

    @property
    def dim(self) -> int:
        return self.anchors.offsets.shape[1]

    @property
    def length(self) -> int:
        """How many of the image's values make a profile. Slopes lie between them."""
        return self.means.shape[1] + (self.feature == "gradient")

    def select(self, rows: Array) -> "Profiles":
        places = self.anchors.select(rows), self.n_points, self.means[rows], self.covariances[rows]
        return Profiles(*places, self.spacing, self.feature, self.width, self.error, self.misses[rows], self.bias)

    def save(self, path: str | PathLike[str]) -> None:
        """Write an HDF5 file, for `read_profiles`."""
        from mcmc_shape.io.files import by_suffix
        from mcmc_shape.io.versioned import write_versioned

        by_suffix(Path(path), dict.fromkeys((".h5", ".hdf5")), "profile")
        header = {name: getattr(self, name) for name in ("n_points", "spacing", "feature", "width", "error", "bias")}
        arrays = {"means": self.means, "covariances": self.covariances, "misses": self.misses}
        write_versioned(path, FORMAT, FORMAT_VERSION, header, arrays | self.anchors._asdict())

    def find(self, image: Image, rays: Rays, reach: float) -> Candidates:
        """The places within `reach` where the image looks most like each profile."""
        return self.match(rays.values(image, self.offsets(reach), self.width), image.contains(rays.origins))

    def offsets(self, reach: float) -> Array:
        """Where `match` needs the image, to try a profile every half spacing within `reach`."""
        count = math.ceil(2 * reach / self.spacing) + self.length
        return np.arange(-count, count + 1) * self.spacing / 2

    def match(self, values: Array, seen: Array) -> Candidates:
        """Candidates in the `values` (q, m) at `offsets`.

        A window is the mean profile with any brightness and positive contrast, plus noise of the profile's
        covariance times any factor. Its likelihood ratio against noise alone then depends only on the angle
        between the whitened slopes and the whitened mean, so it needs no knowledge of this image's noise.
        """
        count, step = len(values), self.spacing / 2
        templates, whiteners = (own[:count] for own in self._templates)
        windows = sliding_window_view(values, 2 * self.length - 1, axis=1)[..., ::2]
        whitened = windows @ whiteners.mT
        norms = np.vecdot(templates, templates)[:, None] + 1e-300
        gains = (whitened @ templates[..., None])[..., 0] / norms
        energies = np.vecdot(whitened, whitened)
        # Rounding makes slopes of its own in a flat region.
        sound = (gains > 0) & (np.ptp(windows, axis=2) > 1e-9 * np.abs(windows[..., 0]))
        misses = np.where(sound, 1 - gains**2 * norms / (energies + 1e-300), 1.0)
        misses[np.isnan(energies)] = np.nan

        before, here, after = misses[:, :-2], misses[:, 1:-1], misses[:, 2:]
        rows, columns = np.nonzero((here < before) & (here <= after))
        before, here, after = before[rows, columns], here[rows, columns], after[rows, columns]
        bend = (before + after) / 2 - here
        shift = (before - after) / (4 * bend)
        least, freedom = np.maximum(here - bend * shift**2, 0.01), self.length - 2
        spread = step**2 * least / (max(freedom - 1, 1) * bend)
        odds = least ** (-freedom / 2) * np.sqrt(np.minimum(spread, self.spacing**2)) / self.spacing
        quality = odds / (odds + _CONVINCING)

        offsets, variances, weights, rivals = np.zeros((4, count, misses.shape[1] - 2))
        if len(rows):
            gain = np.log(gains[rows, columns + 1])
            if self.feature == "intensity":
                levels = windows[rows, columns + 1].mean(axis=1) - self.means[rows].mean(axis=1)
                quality *= np.exp(-0.5 * levels**2 / self._level_variances[rows])
            else:
                gain -= _usual(gain, rows, np.exp(gain) * quality)
            quality *= np.exp(-0.5 * (gain / _CONTRAST_STD) ** 2)
            rivals[rows, columns] = odds * quality
            weights[rows, columns] = quality * (odds * quality / (rivals.max(axis=1)[rows] + 1e-300)) ** _RIVALRY
        offsets[rows, columns] = step * (columns + shift - (offsets.shape[1] - 1) / 2)
        variances[rows, columns] = spread + np.maximum(self.misses[rows] ** 2 - self.error[0] ** 2, 0.0)
        return Candidates.best(offsets, variances, weights, seen, math.hypot(self.bias, _BIAS * self.spacing))

    def __repr__(self) -> str:
        return f"Profiles({len(self):,} {self.feature} profiles of {self.length} values, {self.spacing:.3g} apart)"

    @cached_property
    def _templates(self) -> tuple[Array, Array]:
        """The whitened mean slopes (p, L − 1), and what turns L values into whitened slopes, (p, L − 1, L)."""
        differences = np.diff(np.eye(self.length), axis=0)
        means, covariances = self.means, self.covariances
        if self.feature == "intensity":
            means, covariances = means @ differences.T, differences @ covariances @ differences.T
        noise = (_RIDGE * contrast_of(means)) ** 2 + 1e-300
        try:
            whiteners = np.linalg.inv(np.linalg.cholesky(covariances + noise * differences @ differences.T))
        except np.linalg.LinAlgError:
            raise ValueError("The profiles' covariances are not positive semidefinite.") from None
        return (whiteners @ means[..., None])[..., 0], whiteners @ differences

    @cached_property
    def _level_variances(self) -> Array:
        return 4 * self.covariances.mean(axis=(1, 2)) + (0.5 * contrast_of(np.diff(self.means))) ** 2


def contrast_of(slopes: Array) -> float:
    """The typical range of the values that have these slopes (p, L − 1)."""
    values = np.pad(np.cumsum(slopes, axis=1), [(0, 0), (1, 0)])
    return float(np.ptp(values, axis=1).mean())


def check_feature(feature: str) -> None:
    if feature not in FEATURES:
        raise ValueError(f'feature must be "gradient" or "intensity", not {feature!r}.')


def _usual(values: Array, rows: Array, scores: Array) -> float:
    """The weighted median of `values`, of which only the one with the best score in each row counts."""
    order = np.lexsort((-scores, rows))
    best = order[np.unique(rows[order], return_index=True)[1]]
    return float(np.quantile(values[best], 0.5, weights=scores[best] + 1e-300, method="inverted_cdf"))

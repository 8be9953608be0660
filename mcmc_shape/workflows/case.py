"""One subject's files and the settings to fit them with, as the commands take them."""

import warnings
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from mcmc_shape.evaluators.landmarks.likelihood import CorrespondenceEvaluator
from mcmc_shape.fitting.fit import ConvergenceWarning, fit
from mcmc_shape.inference.conflicts import DataConflictWarning
from mcmc_shape.io.landmarks import read_landmarks
from mcmc_shape.io.meshes import read_mesh
from mcmc_shape.io.space import Space
from mcmc_shape.models.base import Model
from mcmc_shape.posterior.posterior import Posterior
from mcmc_shape.sampling.protocols import Evaluator
from mcmc_shape.workflows.image_inputs import image_evaluators


@dataclass(frozen=True)
class Case:
    """What is known of a subject. `std` is the landmarks' noise, and `surface_std` the least noise of the scan."""

    model_landmarks: Path | None = None
    landmarks: Path | None = None
    std: float | None = None
    surface: Path | None = None
    surface_std: float | None = None
    direction: str | None = None
    space: Space | None = None
    """The coordinate system of the subject's files, if their headers are wrong."""
    image: Path | None = None
    threshold: float | None = None
    dark: bool = False
    profiles: Path | None = None
    dicom_series: str | None = None
    start_mesh: Path | None = None
    reach: float | None = None
    mask: Path | None = None
    mask_labels: str | None = None
    xray_landmarks: Path | None = None
    xray_camera: Path | None = None
    xray2_landmarks: Path | None = None
    xray2_camera: Path | None = None
    xray_std: float | None = None

    def evaluators(self, model: Model) -> list[Evaluator]:
        found: list[Evaluator] = []
        if self.landmarks is not None:
            if self.model_landmarks is None:
                raise ValueError("The subject's landmarks need the same ones on the model. Give --model-landmarks.")
            on_model = read_landmarks(self.model_landmarks, dim=model.dim)
            on_target = read_landmarks(self.landmarks, space=self.space, dim=model.dim)
            found.append(CorrespondenceEvaluator(model, on_model, on_target, std=self.std))
        if self.surface is not None:
            from mcmc_shape.evaluators.surface.likelihood import SurfaceEvaluator

            scan = read_mesh(self.surface, space=self.space, dim=model.dim)
            # With no landmarks, `std` can only be meant for the scan.
            std = self.std if self.surface_std is None and self.landmarks is None else self.surface_std
            found.append(SurfaceEvaluator(model, scan, std, direction=self.direction))
        found += image_evaluators(self, model)
        if not found:
            raise ValueError("There is nothing to fit. Give --landmarks with --model-landmarks, --surface or --image.")
        return found

    def fit(self, model: Model, **options: Any) -> Posterior:
        """Fit with the `options` of `fit`. What that would warn of is left to the posterior's verdict."""
        if self.start_mesh is not None:
            options["start"] = read_mesh(self.start_mesh, space=self.space, dim=model.dim)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DataConflictWarning)
            warnings.simplefilter("ignore", ConvergenceWarning)
            return fit(model, *self.evaluators(model), **options)

    def inputs(self) -> dict[str, Any]:
        """What was given, in a form that JSON can hold."""
        given = {name: value for name, value in asdict(self).items() if value is not None and value is not False}
        return {name: str(value) if isinstance(value, Path) else value for name, value in given.items()}

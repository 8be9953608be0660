"""One subject's files and the settings to fit them with, as the commands take them."""

import warnings
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from mcmc_shape.evaluators.landmarks.likelihood import CorrespondenceEvaluator
from mcmc_shape.fitting.fit import ConvergenceWarning, fit
from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.inference.conflicts import DataConflictWarning
from mcmc_shape.io.digests import sha256
from mcmc_shape.io.space import Space
from mcmc_shape.models.base import Model
from mcmc_shape.posterior.posterior import Posterior
from mcmc_shape.sampling.protocols import Evaluator
from mcmc_shape.workflows.image_inputs import image_evaluators
from mcmc_shape.workflows.reading import Reading


@dataclass(frozen=True)
class Case(Reading):
    """What is known of a subject. `std` is the landmarks' noise, and `surface_std` the least noise of the scan."""

    model_landmarks: Path | None = None
    landmarks: Path | None = None
    std: float | None = None
    surface: Path | None = None
    surface_std: float | None = None
    direction: str | None = None
    specimen: str | None = None
    """The id of the subject, if the file of its landmarks has several."""
    by_order: bool = False
    model_landmarks_space: Space | None = None
    image: Path | None = None
    threshold: float | None = None
    dark: bool = False
    profiles: Path | None = None
    start_mesh: Path | None = None
    reach: float | None = None
    mask: Path | None = None
    mask_labels: str | None = None
    xray_landmarks: Path | None = None
    xray_camera: Path | None = None
    xray2_landmarks: Path | None = None
    xray2_camera: Path | None = None
    xray_std: float | None = None

    def on_model(self, model: Model) -> Landmarks | None:
        if self.model_landmarks is None:
            return None
        return replace(self, space=self.model_landmarks_space).read_landmarks(self.model_landmarks, model.dim)

    def paired(self, marks: Landmarks) -> Landmarks:
        """The subject's landmarks, without their names if they are to be paired in order."""
        names = None if self.by_order else marks.names
        return Landmarks(marks.points, names, marks.covariances, placeholder_covariances=marks.placeholder_covariances)

    def evaluators(self, model: Model) -> list[Evaluator]:
        found: list[Evaluator] = []
        if self.landmarks is not None:
            if (on_model := self.on_model(model)) is None:
                raise ValueError("The subject's landmarks need the same ones on the model. Give --model-landmarks.")
            on_target = self.read_landmarks(self.landmarks, model.dim, self.specimen)
            if on_target.names is None and len(on_target) < len(on_model):
                with_curves = replace(self, curves=True).read_landmarks(self.landmarks, model.dim, self.specimen)
                if len(with_curves) == len(on_model):
                    raise ValueError(
                        f"The model has {len(on_model)} landmarks, and {self.landmarks} has as many only with the "
                        "points of its curves. Add --curves."
                    )
            found.append(CorrespondenceEvaluator(model, on_model, self.paired(on_target), std=self.std))
        elif self.specimen is not None:
            raise ValueError("--specimen chooses among the specimens in a file of landmarks. Give --landmarks.")
        if self.surface is not None:
            from mcmc_shape.evaluators.surface.likelihood import SurfaceEvaluator

            scan = self.read_mesh(self.surface, model.dim)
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
            options["start"] = self.read_mesh(self.start_mesh, model.dim)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DataConflictWarning)
            warnings.simplefilter("ignore", ConvergenceWarning)
            return fit(model, *self.evaluators(model), **options)

    def checksums(self) -> dict[str, str]:
        """The SHA-256 of each file that was given, by the name of its input. Folders have none."""
        return {name: sha256(path) for name, path in vars(self).items() if isinstance(path, Path) and path.is_file()}

    def inputs(self) -> dict[str, Any]:
        """What was given, in a form that JSON can hold."""
        given = {own.name: value for own in fields(self) if (value := getattr(self, own.name)) != own.default}
        return {name: str(value) if isinstance(value, Path) else value for name, value in given.items()}

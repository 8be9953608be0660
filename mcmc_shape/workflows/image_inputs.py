"""The evaluators for a case's images and X-ray views."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import mcmc_shape as ms
from mcmc_shape.inference.likelihood import PointLikelihood
from mcmc_shape.models.base import Model


def image_evaluators(case: Any, model: Model) -> list[PointLikelihood]:
    found: list[PointLikelihood] = []
    if case.image is not None:
        found.append(_for_image(case, case.image, model))
    elif case.mask is None and (case.profiles is not None or case.threshold is not None):
        raise ValueError("--profiles and --threshold find the boundary in an image. Give --image.")
    if case.mask is not None:
        labels = None if case.mask_labels is None else parse_labels(case.mask_labels, "--mask-labels")
        own = case if case.image is None else replace(case, dicom_series=None)  # The series is the image's.
        found.append(ms.MaskEvaluator(model, own.read_image(case.mask), labels))
    for name, marks, camera in [
        ("xray", case.xray_landmarks, case.xray_camera),
        ("xray2", case.xray2_landmarks, case.xray2_camera),
    ]:
        if marks is None:
            continue
        if camera is None or (on_model := case.on_model(model)) is None:
            raise ValueError(f"--{name}-landmarks needs --{name}-camera, and --model-landmarks.")
        seen = case.paired(replace(case, space=None).read_landmarks(marks, 2))
        found.append(ms.ProjectionEvaluator(model, on_model, seen, ms.read_camera(camera), case.xray_std))
    return found


def _for_image(case: Any, path: Path, model: Model) -> PointLikelihood:
    if case.profiles is not None and case.threshold is not None:
        raise ValueError("Give either --profiles or --threshold: both would count the same image twice.")
    profiles = None if case.profiles is None else ms.read_profiles(case.profiles)
    image = case.read_image(path)
    if profiles is not None:
        return ms.ProfileEvaluator(model, profiles, image, reach=case.reach)
    if case.threshold is not None:
        return ms.ThresholdEvaluator(model, image, case.threshold, dark=case.dark, reach=case.reach)
    if case.mask is None and np.logical_or(image.array == 0, image.array == image.array.max()).all():
        return ms.MaskEvaluator(model, image)
    raise ValueError(
        f"Say how to find the boundary in {case.image}: with --threshold (about 250 for bone in CT), or with "
        "--profiles from `mcmc-shape train-profiles`. If it is a segmentation, give it as --mask."
    )


def parse_labels(text: str, option: str = "--labels") -> list[int]:
    if not re.fullmatch(r"\s*\d{1,9}([\s,;]+\d{1,9})*\s*", text):
        raise ValueError(f"{option} takes whole numbers, as in 1,2, but it is {text!r}.")
    return list(map(int, re.findall(r"\d+", text)))

"""Fits to volumes, X-ray landmarks and outlines, and their training, on generated subjects."""

from pathlib import Path

import numpy as np

import mcmc_shape as ms
from benchmarks.features import Feature

SEED, RANK, LEVEL, VIEW_STD = 43, 60, 500, 4.0


def write_bone(count=1):
    """Write the model and a rough start. Returns the model, its landmarks and subjects, the first for fitting."""
    model, marks = ms.datasets.bone(RANK)
    subjects = [ms.datasets.random_subject(model, marks, 0.0, SEED + case) for case in range(count)]
    ms.write_model(model, "model.h5")
    ms.write_mesh(ms.Mesh(subjects[0].pose.apply(model.mean) + 4, model.cells), "start.vtp")
    return model, marks, subjects


def write_ct(factor, count=1):
    model, _, subjects = write_bone(count)
    images = [ms.datasets.ct_image(subject.shape, 2.5 / factor ** (1 / 3), seed=SEED) for subject in subjects]
    ms.write_image(images[0], "ct.nrrd")
    if count > 1:
        ms.train_profiles(model, images[1:], [subject.shape for subject in subjects[1:]]).save("profiles.h5")
    else:
        ms.write_image(ms.label_map(subjects[0].shape, images[0]), "mask.nrrd")


def write_training(factor):
    Path("cases").mkdir()
    for case, subject in enumerate(write_bone(4 * factor)[2]):
        ms.write_image(ms.datasets.ct_image(subject.shape, seed=case), f"cases/{case}.nrrd")
        ms.write_mesh(subject.shape, f"cases/{case}.vtp")


def write_views(factor):
    (model, _, (subject,)), rng = write_bone(), np.random.default_rng(SEED)
    ids, centre = rng.choice(model.n_points, 8 * factor, replace=False), subject.shape.points.mean(axis=0)
    names = [f"point {each}" for each in ids]
    ms.write_landmarks(ms.Landmarks(model.mean[ids], names), "marks.json")
    for view, away in enumerate(1000 * np.eye(3)[:2]):
        camera = ms.Camera.facing(centre + away, centre, 4000)
        np.savetxt(f"camera{view}.txt", camera.matrix)
        ms.write_landmarks(
            ms.Landmarks(rng.normal(camera.project(subject.shape[ids]), VIEW_STD), names), f"view{view}.csv"
        )


def write_joints(count):
    for folder in ("images", "masks"):
        Path(folder).mkdir()
    for case, joint in enumerate(ms.datasets.joints(count, SEED)):
        ms.write_image(joint.image, f"images/{case}.png")
        ms.write_image(joint.mask, f"masks/{case}.png")


def write_radiograph(factor):
    """A joint, in finer pixels and amid soft tissue."""
    from scipy.ndimage import zoom

    *known, new = ms.datasets.joints(41, SEED)
    ms.write_model(ms.build_latent_model([joint.outline for joint in known]), "model.h5")
    ms.write_mesh(ms.Mesh(new.start, new.outline.cells), "start.vtp")
    fine = zoom(np.pad(new.image.array, [(0, 192), (0, 160)], "edge"), 3 * factor**0.5, order=1)
    ms.write_image(ms.Image(fine, spacing=new.image.pixel * 319 / (len(fine) - 1)), "joint.nrrd")


def read_all(pattern, read):
    return (read(path) for path in sorted(Path().glob(pattern)))


def fit_with(make, start="start.vtp"):
    def call():
        model = ms.read_model("model.h5")
        assert ms.fit(
            model, *make(model), start=start and ms.read_mesh(start, dim=model.dim), seed=0, progress=False
        ).trusted

    return call


def views(model):
    seen = [(ms.read_landmarks(f"view{view}.csv"), ms.read_camera(f"camera{view}.txt")) for view in range(2)]
    return [ms.ProjectionEvaluator(model, ms.read_landmarks("marks.json"), *view) for view in seen]


def edges(model):
    potential = ms.EdgePotential.from_hessian(ms.read_image("joint.nrrd"), sigma=0.25, kind="bright")
    return [ms.EdgeEvaluator(model, potential)]


FEATURES = [
    Feature(
        "train-profiles",
        "CTs of 3 million voxels, 4 cases",
        write_training,
        lambda: ms.train_profiles(
            ms.read_model("model.h5"), read_all("cases/*.nrrd", ms.read_image), read_all("cases/*.vtp", ms.read_mesh)
        ),
        "train-profiles model.h5 cases cases --out out.h5",
    ),
    Feature(
        "threshold",
        "Rank 60, a rough start, 2 million voxels",
        write_ct,
        fit_with(lambda model: [ms.ThresholdEvaluator(model, ms.read_image("ct.nrrd"), LEVEL)]),
        f"fit model.h5 --image ct.nrrd --threshold {LEVEL} --start-mesh start.vtp --out out",
    ),
    Feature(
        "profiles",
        "The same, 2 million voxels",
        lambda factor: write_ct(factor, 3),
        fit_with(lambda model: [ms.ProfileEvaluator(model, ms.read_profiles("profiles.h5"), ms.read_image("ct.nrrd"))]),
        "fit model.h5 --image ct.nrrd --profiles profiles.h5 --start-mesh start.vtp --out out",
    ),
    Feature(
        "mask",
        "No start, 2 million voxels",
        write_ct,
        fit_with(lambda model: [ms.MaskEvaluator(model, ms.read_image("mask.nrrd"))], None),
        "fit model.h5 --mask mask.nrrd --out out",
    ),
    Feature(
        "xray",
        "Two views, unknown noise, 8 landmarks",
        write_views,
        fit_with(views, None),
        "fit model.h5 --model-landmarks marks.json --xray-landmarks view0.csv --xray-camera camera0.txt "
        "--xray2-landmarks view1.csv --xray2-camera camera1.txt --out out",
    ),
    Feature(
        "train-latent",
        "Two bones of 64 points, 100 masks",
        lambda factor: write_joints(100 * factor),
        lambda: ms.build_latent_model(ms.outlines_from_masks(read_all("masks/*", ms.read_image))),
        "train-latent masks --out out.h5",
    ),
    Feature(
        "train-unet",
        "Five epochs at 96 × 128 pixels, 10 images",
        lambda factor: write_joints(10 * factor),
        lambda: ms.train_unet(
            read_all("images/*", ms.read_image), read_all("masks/*", ms.read_image), epochs=5, progress=False
        ),
        "train-unet images masks --epochs 5 --out out.h5",
    ),
    Feature(
        "outline",
        "Hessian edges, a latent model, 740,000 pixels",
        write_radiograph,
        fit_with(edges),
        "outline model.h5 joint.nrrd --lines bright --sigma 0.25 --start start.vtp --joint-space 0 1 --out out",
    ),
]

"""One tiny file of every format that a release writes, with what that release read from it.

At a release: python -m tests.stored.archive. An archive is never written again.
"""

import contextlib
import json
import shutil
import tempfile
import warnings
from dataclasses import asdict, replace
from pathlib import Path
from unittest import mock

import numpy as np

import mcmc_shape as ms
from mcmc_shape.io.checkpoint import read_checkpoint
from mcmc_shape.sampling.chains import Chains
from tests.support import volumes
from tests.support.problems import blob

CHECKPOINTS = {
    "auto.h5": {},
    "hamiltonian.h5": {"sampler": "hamiltonian"},
    "tutorial.h5": {"sampler": "tutorial"},
    "emcee.h5": {"sampler": "emcee"},
}
DRAWS = 40


def fit_clicks(std=1.0, **options):
    model = ms.read_model("plain.h5")
    clicks = ms.CorrespondenceEvaluator(model, ms.read_landmarks("marks.json"), ms.read_landmarks("clicks.json"), std)
    return ms.fit(model, clicks, seed=0, chains=2, progress=False, **options)


def fit_scan(**options):
    model = ms.read_model("plain.h5")
    surface = ms.SurfaceEvaluator(model, ms.read_mesh("mesh.ply"), std=0.5)
    return ms.fit(model, surface, start=model.mean, seed=0, chains=2, strict=False, progress=False, **options)


def run_study(out, **changes):
    cases = [{"id": "a/1", "landmarks": "clicks.json", "age": 7}, {"id": "b", "landmarks": "clicks.csv", "std": 2}]
    options = {"model_landmarks": "marks.json", "std": 1, "measures": [ms.Distance("a", "b"), ms.Volume()]}
    options |= {"draws": DRAWS, "chains": 2, "report": False, "workers": 1, "progress": False}
    return ms.fit_cohort("residual.h5", cases, out, **options | changes)


def attributes(thing, names):
    return {name: getattr(thing, name) for name in names.split()}


def of_model(model):
    found = attributes(model, "mean cells rank center noise_variance noise_length")
    found["instances"] = model.instance(np.cos(np.arange(3 * model.rank)).reshape(3, -1))
    return found | (attributes(model, "basis reference guessed") if isinstance(model, ms.ShapeModel) else {})


def of_posterior(posterior):
    found = attributes(posterior, "translation rotation coefficients scale log_density")
    found |= {"unit": posterior.model.unit, "model": of_model(posterior.model), "record": asdict(posterior.record)}
    found["best"] = posterior.best_shape().points if posterior.noise_std is None else None
    found["alternatives"] = {str(share): shape.points for share, shape in posterior.alternatives()}
    for number, pairs in enumerate(term.pairs for term in posterior.landmarks):
        given = attributes(pairs, "names target inferred") | {"variances": pairs.noise.variances}
        found[f"landmarks {number}"] = given | {"places": posterior.locate(pairs.names)._asdict()}
    return found


def of_profiles(profiles):
    found = attributes(profiles, "means covariances spacing feature width error misses bias n_points")
    return found | profiles.anchors._asdict()


def of_unet(unet):
    image = ms.Image(np.cos(np.arange(256.0)).reshape(16, 16), spacing=unet.pixel)
    return attributes(unet, "pixel shrink validation") | {"prediction": unet.predict(image).array}


def of_checkpoint(saved):
    found = attributes(saved.chains.samples, "translation rotation coefficients center scale")
    return found | {"log_density": saved.chains.log_density, "settings": saved.settings, "state": saved.state}


def of_mesh(mesh):
    return attributes(mesh, "points cells point_data")


def facts(name):
    """What a file says, whatever its layout."""
    if name.startswith("checkpoints/"):
        return of_checkpoint(read_checkpoint(name))
    if name.endswith(".nc"):
        return of_posterior(ms.read_posterior(name))
    if name.startswith(("marks.", "clicks.")):
        return attributes(ms.read_landmarks(name), "points names covariances")
    if name.startswith("mesh.") or name.endswith(".vtp"):
        return of_mesh(ms.read_mesh(name))
    if name == "profiles.h5":
        return of_profiles(ms.read_profiles(name))
    return of_unet(ms.read_unet(name)) if name == "unet.h5" else of_model(ms.read_model(name))


def spread(posterior):
    """The subjects' variance about the instances, which is drawn afresh and so is known to Monte Carlo error only."""
    draws = np.tile(np.arange(len(posterior.samples)), 50)
    chains = Chains(posterior.samples[draws], np.zeros((1, len(draws))))
    many = ms.Posterior(posterior.model, chains, posterior.record, posterior.landmarks)
    return np.mean((many.points()[0] - many.samples.points(many.model)) ** 2)


def write_inputs():
    plain = blob(rank=4)
    residual = ms.ShapeModel(
        plain.mean, plain.basis, plain.cells, reference=plain.mean + 1, noise_variance=0.3, noise_length=6, guessed=True
    )
    outlines = [ms.Mesh(shape.points[::4]) for shape in map(volumes.pebble(2, 3).sample, range(12))]
    latent = ms.build_latent_model(outlines, latent_dim=2, inducing=4, max_iters=30)
    for name, model in [("plain.h5", plain), ("residual.h5", residual), ("residual.h5.json", residual)]:
        ms.write_model(model, name)
    ms.write_model(latent, "latent.h5")
    marks = ms.Landmarks(plain.mean[:6] + 0.01, [*"abcde", "=é"])
    ms.write_landmarks(marks, "marks.json")
    seen = ms.datasets.random_subject(plain, marks, 1.0, seed=0).landmarks
    for suffix in ("json", "mrk.json", "fcsv"):
        ms.write_landmarks(seen, f"clicks.{suffix}")
    covariances = np.array([[2, 0.5, 0], [0.5, 1, 0], [0, 0, 3]]) * np.ones((6, 1, 1))
    ms.write_landmarks(ms.Landmarks(seen.points, seen.names, covariances), "clicks.csv")
    shape = ms.Mesh(plain.sample(1).points, plain.cells, {"std": np.arange(20.0)})
    for suffix in ("ply", "stl", "obj", "vtk", "vtp", "vtu"):
        ms.write_mesh(shape, f"mesh.{suffix}")


def write_learnt():
    model = volumes.pebble(2, 3)
    shapes = [volumes.subject(model, seed)[0] for seed in range(3)]
    ms.train_profiles(model, map(volumes.picture, shapes), shapes, length=5, count=10).save("profiles.h5")
    joints = ms.datasets.joints(5, seed=0)
    images, masks = [joint.image for joint in joints], [joint.mask for joint in joints]
    ms.train_unet(images, masks, epochs=1, widths=(2, 4), shrink=2, progress=False).save("unet.h5")


def write_fits():
    fit_clicks(draws=DRAWS).save("plain.nc")
    model, latent = ms.read_model("residual.h5"), ms.read_model("latent.h5")
    model.unit = "mm"
    marks, options = ms.read_landmarks("marks.json"), {"draws": DRAWS, "chains": 2, "seed": 1, "progress": False}
    terms = [
        ms.CorrespondenceEvaluator(model, marks, ms.read_landmarks(name)) for name in ("clicks.json", "clicks.csv")
    ]
    posterior = ms.fit(model, *terms, scale=True, **options)
    posterior.save("inferred.nc")
    fields = ("translation", "rotation", "coefficients", "center", "scale")
    place = {name: np.asarray(getattr(posterior.samples[3], name)).tolist() for name in fields}
    extras = {"misfits": [[0.8, 5.0, 0.6]], "widening": 1.5, "alternatives": [{"share": 0.7, "sample": place}]}
    extras |= {"conflicts": ["A conflict."], "notes": ["A note."], "interrupted": True, "thin": 2}
    chains = Chains(posterior.samples, posterior.log_density)
    ms.Posterior(model, chains, replace(posterior.record, **extras), terms[1:]).save("extras.nc")
    clicks = ms.CorrespondenceEvaluator(latent, np.arange(5), latent.mean[:5] + 0.3, std=1.0)
    ms.fit(latent, clicks, pose="fixed", **options).save("latent.nc")

    for name, own in CHECKPOINTS.items():
        fit_clicks(draws=DRAWS, checkpoint=f"checkpoints/{name}", **own)
    fit_scan(draws=DRAWS, checkpoint="checkpoints/scan.h5")
    run_study("study")
    with mock.patch("mcmc_shape.cohort.batch._MOST_COPIED", 0):
        run_study("large study")


def main():
    archive = Path(__file__).resolve().with_name(f"{ms.__version__}.tar.xz")
    if archive.exists():
        raise SystemExit(f"{archive} is what that release wrote, and must stay.")
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_inputs()
        write_learnt()
        write_fits()
        files = sorted(path.as_posix() for path in Path().rglob("[!.]*") if path.is_file())
        names = [name for name in files if not Path(name).name.startswith(("summary.", "study.", "model-"))]
        known = {"facts": {name: facts(name) for name in names}}
        known["spreads"] = {name: spread(ms.read_posterior(name)) for name in names if name.endswith(".nc")}
        Path("known.json").write_text(json.dumps(known, default=lambda array: array.tolist()))
        shutil.make_archive(str(archive).removesuffix(".tar.xz"), "xztar", owner="root", group="root")


if __name__ == "__main__":
    main()

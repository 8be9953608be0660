"""Which likelihoods have an unknown in common."""

import pickle

import numpy as np
from scipy import stats

import mcmc_shape as ms
from mcmc_shape.inference.problem import Problem
from tests.support.problems import blob

MODEL, IDS = blob(rank=3), np.arange(20)
CAMERAS = [ms.Camera.facing(source, [0, 0, 0], 300) for source in ([200, 0, 0], [0, 200, 0])]


def names(*terms):
    return Problem.of(MODEL, terms, None, "free", False, False).unknowns.names


def view(camera, std=None, ids=range(8)):
    return ms.ProjectionEvaluator(MODEL, ids, camera.project(MODEL.mean[ids]), camera, std)


def test_equal_priors_are_two_unknowns_also_when_resumed_saved_and_pickled(rng, tmp_path):
    seen = rng.normal(MODEL.mean, np.repeat([0.1, 1.0], 10)[:, None])

    def fitted(draws):
        terms = [ms.CorrespondenceEvaluator(MODEL, ids, seen[ids], stats.halfnorm(0, 2)) for ids in np.split(IDS, 2)]
        return ms.fit(MODEL, *terms, discrepancy=False, draws=draws, seed=0, checkpoint=tmp_path / "run.h5")

    short, posterior = fitted(50), fitted(200)
    np.testing.assert_array_equal(posterior["noise_std_2"][:, :50], short["noise_std_2"])
    assert posterior["noise_std_2"].mean() > 4 * posterior["noise_std"].mean()
    posterior.save(tmp_path / "first.nc")
    ms.read_posterior(tmp_path / "first.nc").save(tmp_path / "second.nc")
    read = ms.read_posterior(tmp_path / "second.nc")
    for term, sample in [
        (read.landmarks[1], read.samples[0]),
        (posterior.landmarks[1], pickle.loads(pickle.dumps(posterior.samples[0]))),
    ]:
        assert term.at(sample).level.std == sample["noise_std_2"]


def test_one_object_is_one_unknown():
    prior = stats.halfnorm(0, 2)
    terms = [ms.CorrespondenceEvaluator(MODEL, ids, MODEL.mean[ids], prior) for ids in np.split(IDS, 2)]
    assert names(*terms) == ["noise_std"]
    assert names(*(view(camera, prior) for camera in CAMERAS)) == ["pixel_std"]


def test_each_camera_has_its_own_default_noise():
    assert names(*map(view, CAMERAS)) == ["pixel_std", "pixel_sharing", "pixel_std_2", "pixel_sharing_2"]
    assert names(view(CAMERAS[0]), view(CAMERAS[0], ids=range(8, 16))) == ["pixel_std", "pixel_sharing"]


def test_a_numbered_parameter_is_not_taken_for_one_with_a_longer_name():
    prior = stats.norm(0, 1)
    term = ms.PointLikelihood(MODEL, [0], {"bias": prior})
    unknowns = Problem.of(
        MODEL, [term], None, "fixed", False, False, {"bias": stats.norm(0, 3), "bias_y": prior}
    ).unknowns
    assert unknowns.names[unknowns.index("bias", term.priors["bias"])] == "bias_2"


def test_the_posteriors_noise_is_the_parameter_of_that_name(rng):
    clicks = ms.CorrespondenceEvaluator(MODEL, IDS[:8], rng.normal(MODEL.mean[:8], 0.2), stats.halfnorm(0, 1))
    posterior = ms.fit(MODEL, view(CAMERAS[0], stats.lognorm(0.3)), clicks, discrepancy=False, draws=20, seed=0)
    np.testing.assert_array_equal(posterior.noise_std, posterior["noise_std"])

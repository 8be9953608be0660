import numpy as np
import pytest

import mcmc_shape as ms
from mcmc_shape.geometry.mesh import enclosed_volume
from tests.models.examples import raw_scan

IDS = np.arange(0, 400, 5)


@pytest.fixture
def subjects(rng):
    return [raw_scan(3, rng)[1] for _ in range(4)]


def test_the_surface_passes_through_the_particles_and_follows_the_subject_between_them(subjects):
    meshes = ms.warp_template(subjects[2], [own[IDS] for own in subjects])
    for mesh, own in zip(meshes, subjects, strict=True):
        np.testing.assert_allclose(mesh[IDS], own[IDS], atol=1e-6)
        assert np.linalg.norm(mesh.points - own.points, axis=1).mean() < 0.02  # The subjects differ by about 1.


def test_particles_of_the_other_side_get_a_surface_that_faces_outwards(subjects):
    (mesh,) = ms.warp_template(subjects[0], [subjects[1][IDS] * [-1, 1, 1]], subjects[0][IDS])
    assert enclosed_volume(mesh.points, mesh.cells) == pytest.approx(ms.Volume()(subjects[1]), rel=0.01)


def test_a_template_that_does_not_go_with_the_particles_is_refused(subjects):
    particles = np.array([own[IDS] for own in subjects[1:]])
    for template, given, words in [
        (subjects[0], None, "No set of particles lies on the template"),
        (subjects[0], particles[0], "No set of particles lies on the template"),
        (subjects[0], subjects[0][IDS[1:]], "are 79 points"),
        (subjects[0], subjects[0][IDS // 10], "in one place"),
        (ms.Mesh(subjects[1].points), None, "with cells"),
    ]:
        with pytest.raises(ValueError, match=words):
            ms.warp_template(template, particles, given)
    particles[1, 3] = np.nan
    with pytest.raises(ValueError, match="Shape 1 lacks"):
        ms.warp_template(subjects[1], particles)

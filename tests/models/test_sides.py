import numpy as np
import pytest

import mcmc_shape as ms
from mcmc_shape.geometry.mesh import enclosed_volume, turned_over
from tests.models.examples import draw, landmark_population, lumpy, raw_scan, scattered


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("other", [[], [0, 3], [1, 3, 5, 7]])
def test_the_rarer_side_is_reflected_also_among_gaps(dim, other, rng):
    shapes = scattered(draw(landmark_population(rng, dim=dim), 8, rng), rng)
    shapes[3, :12], shapes[4, 10:] = np.nan, np.nan
    mixed = shapes.copy()
    mixed[other, :, 0] *= -1
    np.testing.assert_array_equal(ms.to_one_side(mixed), shapes)


@pytest.mark.parametrize("rewound", [False, True])
def test_a_reflected_mesh_faces_outwards(rewound, rng):
    meshes = [raw_scan(3, rng)[1] for _ in range(3)]
    cells = turned_over(meshes[0].cells) if rewound else meshes[0].cells
    model = ms.build_model(ms.to_one_side([ms.Mesh(meshes[0].points * [1, -1, 1], cells), *meshes[1:]]), residual=False)
    expected = ms.build_model(meshes, residual=False)
    assert enclosed_volume(model.mean, model.cells) == pytest.approx(enclosed_volume(expected.mean, expected.cells))
    np.testing.assert_allclose(ms.principal_variances(model), ms.principal_variances(expected))


@pytest.mark.parametrize("clicked", [False, True])
def test_a_scan_of_the_other_side_is_registered_on_its_mirror_image(clicked, rng):
    ids, (scan, truth) = [0, 25, 50, 75], raw_scan(2, rng)
    scans = {"same": scan, "other": ms.Mesh(scan.points * [-1, 1], turned_over(scan.cells))}
    marks = (ids, [truth[ids], truth[ids] * [-1, 1]]) if clicked else ()
    done = ms.register(lumpy(2), scans, *marks, reflect=True)
    assert (done.labels, done.reflected, done.failures) == (["same", "other"], ("other",), {})
    np.testing.assert_allclose(done.shapes[1].points, done.shapes[0].points, atol=1e-6)

import numpy as np
import pytest

import mcmc_shape as ms
from mcmc_shape.models.building.correspondence import check_correspondence
from tests.models.examples import draw, ellipsoid, landmark_population, scattered
from tests.models.held_out import lumbar_outlines


@pytest.fixture(params=["2D", "3D", "surface"])
def shapes(request, rng):
    if request.param == "surface":
        model = ms.build_gp_model(ellipsoid(200).points, ms.GaussianKernel(1.5, 40), rank=30)
    else:
        model = landmark_population(rng, dim=int(request.param[0]))
    return scattered(draw(model, 10, rng), rng)


@pytest.mark.parametrize("index", [0, 7])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda shape, rng: rng.permutation(shape), "not in correspondence.*registration"),
        (lambda shape, rng: shape[:, ::-1], "mirrored"),
        (lambda shape, rng: shape / 1000, "0.00.* times.*other units"),
        (lambda shape, rng: shape * 2.54, "2.. ?.? times.*other units"),
    ],
)
def test_a_faulty_shape_is_named_with_the_cause(shapes, index, spoil, cause, rng):
    shapes[index] = spoil(shapes[index], rng)
    with pytest.raises(ValueError, match=f"Shape {index} .*{cause}"):
        ms.build_model(shapes)
    assert ms.build_model(shapes, check=False, residual=False).rank == 9


def test_a_mixture_of_lefts_and_rights_is_refused(shapes):
    shapes[::2, :, 0] *= -1
    with pytest.raises(ValueError, match="mirrored"):
        ms.build_model(shapes)


def test_swapped_landmarks_are_named(rng):
    shapes = draw(landmark_population(rng), 10, rng)
    other = np.argsort(np.linalg.norm(shapes[4] - shapes[4, 0], axis=1))[3]
    shapes[4, [0, other]] = shapes[4, [other, 0]]
    with pytest.raises(ValueError, match=f"Shape 4 .*'L0', 'L{other}' seem to be swapped"):
        ms.build_model([ms.Landmarks(shape, [f"L{row}" for row in range(20)]) for shape in shapes])


def test_unrelated_points_sorted_along_a_long_bone_are_refused(rng):
    heights, angles = np.sort(rng.uniform(0, 400, (6, 500))), rng.uniform(0, 2 * np.pi, (6, 500))
    with pytest.raises(ValueError, match="registration"):
        ms.build_model(np.stack([20 * np.cos(angles), 20 * np.sin(angles), heights], axis=-1))


def test_a_plate_that_bends_both_ways_is_not_taken_for_mirrored(rng):
    x, y = np.mgrid[-3:4, -2:3].reshape(2, -1)
    for _ in range(20):
        plates = np.array([np.column_stack([x, y, depth * x**2]) for depth in rng.normal(0, 0.05, 10)])
        assert ms.build_model(plates, residual=False).n_points == 35


def test_real_shapes_pass_in_any_number(data, rng):
    brains = [ms.read_landmarks(path).points for path in sorted(data.glob("brain_landmarks/*.fcsv"))]
    trilobites = [marks.points for marks in ms.read_specimens(data / "trilobites/Phacops_flat_20230619.tps")]
    spines = lumbar_outlines(data)[0]
    for shapes in (brains, trilobites, spines, spines.reshape(-1, 32, 2)):
        for count in (2, 3, 5, 10, 200) * 4:
            check_correspondence(rng.permutation(shapes)[:count], None, scale=False)
        with pytest.raises(ValueError, match="mirrored"):
            check_correspondence(np.array([*shapes[1:], shapes[0][:, ::-1]]), None, scale=False)

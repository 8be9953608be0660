import warnings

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


@pytest.mark.filterwarnings("ignore:.*given twice")
def test_a_plate_that_bends_both_ways_is_not_taken_for_mirrored(rng):
    x, y = np.mgrid[-3:4, -2:3].reshape(2, -1)
    for _ in range(20):
        plates = np.array([np.column_stack([x, y, depth * x**2]) for depth in rng.normal(0, 0.05, 10)])
        assert ms.build_model(plates, residual=False).n_points == 35


@pytest.mark.filterwarnings("ignore:.*given twice")
def test_real_shapes_pass_in_any_number(data, rng):
    brains = [ms.read_landmarks(path).points for path in sorted(data.glob("brain_landmarks/*.fcsv"))]
    trilobites = [marks.points for marks in ms.read_specimens(data / "trilobites/Phacops_flat_20230619.tps")]
    spines = lumbar_outlines(data)[0]
    for shapes in (brains, trilobites, spines, spines.reshape(-1, 32, 2)):
        for count in (2, 3, 5, 10, 200) * 4:
            check_correspondence(rng.permutation(shapes)[:count], None, scale=False)
        with pytest.raises(ValueError, match="mirrored"):
            check_correspondence(np.array([*shapes[1:], shapes[0][:, ::-1]]), None, scale=False)


def named(shapes, labels):
    """The shapes as Landmarks; `labels` gives each one's names from its index."""
    return [ms.Landmarks(shape, labels(index)) for index, shape in enumerate(shapes)]


@pytest.mark.parametrize("code", [0, -1, 999, 9999, -9999, 999.999])
@pytest.mark.parametrize("spoilt", [[4], [0, 1, 2, 4, 7, 9]])
def test_a_code_for_a_missing_landmark_is_named(shapes, code, spoilt):
    shapes[spoilt, 5] = code
    with pytest.raises(ValueError, match=rf"Shape {spoilt[0]} .* 6th point at \({code:g}, .*code for a missing"):
        ms.build_model(shapes)
    shapes[spoilt, 5] = np.nan
    assert ms.build_model(shapes, residual=False).n_points == shapes.shape[1]


@pytest.mark.parametrize("where", [(3, 5), (3, 5, 0), (slice(None), 5), (3, slice(5, 16))])
def test_a_code_is_named_in_one_coordinate_on_every_shape_or_for_most_of_one(shapes, where):
    shapes[where] = 9999
    with pytest.raises(ValueError, match=r"6th point .*code for a missing"):
        ms.build_model(shapes, scale=True)


def test_a_code_is_named_after_a_scale_and_among_gaps_and_many_points(rng):
    shapes = draw(ms.build_gp_model(ellipsoid(1500).points + 100, ms.GaussianKernel(1.5, 40), rank=10), 6, rng)
    shapes[2, 1], shapes[3, 7] = 0, np.nan
    with pytest.raises(ValueError, match=r"Shape 2 .* 2nd point at \(0, 0, 0\)"):
        ms.build_model(shapes)
    shapes[2, 1], shapes[2, 0] = np.nan, 0.37 * 9999
    with pytest.raises(ValueError, match=r"Shape 2 .* 1st point .*code for a missing"):
        ms.build_model(shapes)


def test_a_landmark_that_really_lies_at_the_origin_passes(rng):
    shapes = draw(landmark_population(rng), 10, rng)
    for registered in (shapes - shapes[:, :1], shapes - shapes[3, 0]):
        assert ms.build_model(registered, residual=False).rank == 9


def test_one_landmark_far_from_its_place_is_named(shapes):
    shapes[6, 0, 1] += 120
    with pytest.raises(ValueError, match=r"Shape 6 .* 1st point .*far from where the other shapes put it"):
        ms.build_model(shapes)


def test_a_landmark_that_varies_widely_on_all_shapes_passes(rng):
    shapes = draw(landmark_population(rng), 30, rng)
    shapes[:, 0] += rng.normal(0, 20, (30, 3))
    assert ms.build_model(shapes, residual=False).rank == 29


def test_lists_of_other_names_give_the_model_that_their_numbers_do(rng):
    shapes = draw(landmark_population(rng, 8), 6, rng)
    sets = named(shapes, lambda index: [f"case {index}-{number}" for number in range(1, 9)])
    sets[2], sets[4] = sets[2].select(rng.permutation(8)), sets[4].select([0, 1, 3, 4, 5, 6, 7])
    shapes[4, 2] = np.nan
    np.testing.assert_array_equal(ms.build_model(sets).mean, ms.build_model(shapes).mean)


@pytest.mark.parametrize("odd", [[2], [2, 5], [0, 5]])
@pytest.mark.parametrize("numbers", ["1 2 3 4 5 6 7 9", "1 2 4 5 6 7 8 9", "6 7 8 9 10 11 12 13"])
def test_a_number_that_slicer_skipped_is_named(odd, numbers, rng):
    shapes = scattered(draw(landmark_population(rng, 8), 8, rng), rng)
    sets = named(shapes, lambda i: [f"F{i}-{n}" for n in (numbers.split() if i in odd else range(1, 9))])
    with pytest.raises(ValueError, match=rf"Shape {odd[0]} has 'F0-9'.* never occur together"):
        ms.build_model(sets)


def test_a_name_that_is_spelled_in_two_ways_is_named_in_any_order(rng):
    shapes = draw(landmark_population(rng, 8), 8, rng)
    sets = named(shapes, lambda index: ["nasion" if index < 5 else "nasoin", *"bcdefgh"])
    with pytest.raises(ValueError, match="Shape 5 has 'nasoin' where shape 0 has 'nasion'"):
        ms.build_model([marks.select(rng.permutation(8)) for marks in sets])


def test_shapes_that_each_lack_another_landmark_pass(rng):
    sets = named(draw(landmark_population(rng, 8), 8, rng), lambda _: [f"F-{n}" for n in range(1, 9)])
    assert ms.build_model([own.select(np.delete(range(8), i)) for i, own in enumerate(sets)]).n_points == 8


def test_a_shape_that_is_given_twice_is_named(shapes, rng):
    with warnings.catch_warnings(action="error"):
        check_correspondence(shapes, None, scale=False)
    shapes[7] = 1.05 * scattered(shapes[2:3], rng)[0].round(4)
    with pytest.warns(UserWarning, match="Shapes 2 and 7 .* are the same"):
        check_correspondence(shapes, None, scale=False)

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mcmc_shape as ms
from mcmc_shape.geometry.mesh import enclosed_volume
from mcmc_shape.geometry.outlines import along, paths, rings
from mcmc_shape.geometry.raster import inside
from tests.support.joints import PIXEL, gap, training

GRID = ms.Image(np.zeros((120, 120)))
ELL = np.array([[-25, -30], [0, -30], [0, 5], [30, 5], [30, 25], [-25, 25]])


def mask_of(corners):
    return inside(ms.Mesh(corners, rings([len(corners)])), GRID)


def boxes(*placed):
    mask = np.zeros((40, 60), np.uint8)
    for label, column in placed:
        mask[10:30, column : column + 12] = label
    return mask


def test_outlines_follow_the_masks_in_physical_units():
    outlines = ms.outlines_from_masks([joint.mask for joint in training()[:10]], points=48)
    for outline, joint in zip(outlines, training(), strict=False):
        assert outline.n_points == 96
        assert gap(outline.points, joint.outline) < 0.25 * PIXEL
        assert gap(joint.outline.points, outline) < 0.4 * PIXEL
        assert outline[:48, 1].mean() < outline[48:, 1].mean()
        assert enclosed_volume(outline.points, outline.cells) == pytest.approx(ms.Area()(joint.outline), rel=0.02)


@settings(max_examples=8)
@given(st.integers(0, 1000))
def test_corners_correspond_however_the_shape_is_turned_and_proportioned(seed):
    rng = np.random.default_rng(seed)
    poses = [ms.Pose(np.full(2, 60.0), rng.uniform(-np.pi, np.pi, 1), np.zeros(2)) for _ in range(6)]
    corners = np.array([pose.apply(ELL + rng.uniform(-3, 3, ELL.shape)) for pose in poses])
    outlines = np.array(ms.outlines_from_masks([mask_of(own) for own in corners]))
    nearest = np.linalg.norm(outlines[:, :, None] - corners[:, None], axis=3).mean(axis=0).min(axis=0)
    # Points are 3.5 px apart, and even spacing from a common first point would miss some corners by over 4 px.
    assert nearest.max() < 2


def test_a_symmetric_shape_is_not_turned_to_fit():
    square = np.array([[-20, -20], [20, -20], [20, 20], [-20, 20]])
    poses = [ms.Pose(np.full(2, 60.0), np.array([angle]), np.zeros(2)) for angle in (-0.4, 0, 0.2, 0.4)]
    outlines = ms.outlines_from_masks([mask_of(pose.apply(square)) for pose in poses])
    for outline, pose in zip(outlines, poses, strict=True):
        assert np.linalg.norm(outline[0] - pose.apply(square[0])) < 2


def test_groups_give_several_shapes_for_each_mask():
    outlines = ms.outlines_from_masks([boxes((1, 2), (2, 22), (3, 42))] * 2, [(1, 2), (2, 3)], points=16)
    middles = np.reshape(outlines, (4, 2, 16, 2))[..., 0].mean(axis=2)
    np.testing.assert_allclose(middles, [[7.5, 27.5], [27.5, 47.5]] * 2, atol=0.5)


def test_a_binary_mask_gives_its_pieces_in_order_without_specks_or_holes():
    clean, untidy = boxes((1, 0), (1, 30)), boxes((255, 0), (255, 30))
    untidy[2:4, 50:52], untidy[15:22, 34:38] = 255, 0
    first, second = ms.outlines_from_masks([clean, untidy], points=16)
    np.testing.assert_allclose(first.points, second.points, atol=1e-6)
    assert first[:16, 0].min() == pytest.approx(-0.5, abs=0.05)
    assert first[16:, 0].min() == pytest.approx(29.5, abs=0.05)


@pytest.mark.parametrize(
    ("masks", "options", "message"),
    [
        ([boxes((1, 2), (2, 22))] * 2 + [boxes((1, 2), (3, 22))], {}, r"Mask 2 has the labels \[1, 3\]"),
        ([boxes((1, 2))] * 2 + [boxes((1, 2), (1, 22))], {"names": "abc"}, "c has its labels in this many large"),
        ([boxes((1, 2))], {"labels": [1, 2]}, "Mask 0 has no pixel with the label 2"),
        ([boxes((1, 2))], {"labels": [(1, 2), (3,)]}, "equally long groups"),
        ([1 - boxes((1, 2))], {}, "invert the mask"),
        ([boxes((1, 2)), boxes()], {}, "Mask 1 is empty"),
        ([np.pad([[1]], 5)], {}, "too few pixels"),
        ([np.arange(400).reshape(20, 20)], {}, "more like a picture"),
        ([np.ones((9, 9, 3))], {}, "2D mask"),
        (boxes((1, 2)), {}, "a single one"),
        ([], {}, "no masks"),
        ([boxes((1, 2))], {"points": 3}, "points must be"),
    ],
)
def test_bad_masks_are_refused_by_name(masks, options, message):
    with pytest.raises(ValueError, match=message):
        ms.outlines_from_masks(masks, **options)


@given(st.lists(st.integers(3, 9), min_size=1, max_size=3), st.integers(0, 99))
def test_paths_recover_rings_and_lines_from_shuffled_segments(counts, seed):
    total = sum(counts)
    segments = np.concatenate([rings(counts), total + np.array([[1, 0], [0, 2]])])
    found = sorted(paths(np.random.default_rng(seed).permutation(segments)), key=min)
    assert [len(path) for path in found] == [count + 1 for count in counts] + [3]
    walked = {frozenset(pair) for path in found for pair in itertools.pairwise(path)}
    assert walked == set(map(frozenset, segments))


def test_along_goes_by_length_and_wraps():
    found = along(np.array([[0, 0], [3, 0], [3, 1], [0, 1]]), np.array([0.25, 0.5, 1.125]))
    np.testing.assert_allclose(found, [[2, 0], [3, 1], [1, 0]])

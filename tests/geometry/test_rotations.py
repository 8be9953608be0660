import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats
from scipy.spatial.transform import Rotation

from mcmc_shape.geometry import rotations
from tests.support.checks import finite_differences
from tests.support.invariance import SOUND
from tests.support.problems import rotation_matrices

any_angles = arrays(
    float, st.sampled_from([1, 3]), elements=st.floats(-7, 7) | st.sampled_from([np.pi / 2, -np.pi / 2, np.pi])
)


@given(any_angles)
def test_angles_follow_scalismos_convention_and_survive_a_round_trip(angles):
    matrix = rotations.matrix_from_angles(angles)
    np.testing.assert_allclose(matrix, rotation_matrices(angles[None])[0], atol=1e-12)
    np.testing.assert_allclose(rotations.matrix_from_angles(angles[None])[0], matrix, atol=1e-12)
    np.testing.assert_allclose(rotations.matrix_from_angles(rotations.angles_from_matrix(matrix)), matrix, atol=1e-12)


@given(any_angles)
def test_both_turns_give_the_rotation(angles):
    matrix = rotations.matrix_from_angles(angles[None])
    turn = rotations.turn_from_matrix(matrix)
    assert np.linalg.norm(turn) <= 4 + 1e-12
    np.testing.assert_allclose(rotations.matrix_from_turn(turn), matrix, atol=1e-12)
    np.testing.assert_allclose(rotations.matrix_from_turn(rotations.other_turn(turn)), matrix, atol=1e-9)


@pytest.mark.parametrize(("dim", "turn"), [(2, [1.3]), (3, [0.7, -1.9, 0.4]), (3, [5.0, 1.0, -2.0])])
def test_rates_and_densities_match_finite_differences(dim, turn):
    turn = np.array(turn)
    matrix, jacobian = rotations.matrix_from_turn(turn), rotations.turn_jacobian(turn)
    expected = np.einsum("ij,ajk,ab->ikb", matrix, rotations.GENERATORS[dim], jacobian)
    np.testing.assert_allclose(finite_differences(rotations.matrix_from_turn, turn), expected, atol=1e-8)

    angles = rotations.angles_from_matrix(matrix)
    by_turn = finite_differences(lambda moved: rotations.angles_from_matrix(rotations.matrix_from_turn(moved)), turn)
    np.testing.assert_allclose(by_turn, rotations.angle_rates(angles) @ jacobian, atol=1e-7)
    change = rotations.log_turn_density(turn) - rotations.log_uniform_density(angles)
    assert change == pytest.approx(np.linalg.slogdet(by_turn)[1])


def test_random_rotations_are_uniform(rng):
    matrices = rotations.random_rotations(5000, 3, rng)
    np.testing.assert_allclose(np.linalg.det(matrices), 1)
    assert stats.kstest(Rotation.from_matrix(matrices).magnitude(), lambda a: (a - np.sin(a)) / np.pi).pvalue > SOUND
    assert stats.kstest(matrices[:, 2, 0], "uniform", (-1, 2)).pvalue > SOUND


@pytest.mark.parametrize(("dim", "count"), [(2, 4), (3, 12)])
def test_spread_rotations_start_at_the_identity_and_average_to_nothing(dim, count):
    matrices = rotations.spread_rotations(dim)
    assert len(matrices) == count
    np.testing.assert_allclose([matrices[0], matrices.mean(axis=0)], [np.eye(dim), np.zeros((dim, dim))], atol=1e-12)

from dataclasses import replace

import numpy as np
import pytest

import mcmc_shape as ms
from mcmc_shape.fitting.progress import Progress
from mcmc_shape.fitting.run import Run
from mcmc_shape.fitting.stopping import sample_until_converged
from mcmc_shape.posterior.record import Record
from mcmc_shape.sampling.chains import Chains
from tests.support.problems import blob


class Counting:
    """Two chains whose only coefficient is the number of steps taken, so they never converge."""

    def __init__(self, patience=np.inf):
        self.steps, self.patience = 0, patience

    def piece(self, thin):
        return 700

    def extend(self, draws, thin):
        if self.steps >= self.patience:
            raise KeyboardInterrupt
        steps = np.tile(self.steps + thin * np.arange(1.0, draws + 1), 2)
        self.steps += draws * thin
        zeros = np.zeros((2 * draws, 3))
        return Chains(ms.Samples(zeros, zeros, steps[:, None], zeros[0], np.ones(2 * draws)), steps.reshape(2, -1))


def run(sampler, most_steps):
    def conclude(run):
        record = replace(Record(fixed_pose=True), thin=run.thin, interrupted=run.interrupted)
        return ms.Posterior(blob(rank=1), run.chains, record)

    return sample_until_converged(Run(sampler), 1001, most_steps, conclude, Progress(False))


@pytest.mark.parametrize("budget", [500, 1002, 50_001])
def test_a_slow_run_ends_at_its_budget_with_few_and_evenly_spaced_draws(budget):
    posterior = run(Counting(), budget)
    assert budget - posterior.record.thin < posterior.coefficients.max() <= budget
    assert posterior.n_draws <= 8001
    assert (np.diff(posterior.coefficients, axis=1) == posterior.record.thin).all()
    np.testing.assert_array_equal(posterior.log_density, posterior.coefficients[..., 0])


def test_ctrl_c_between_rounds_keeps_the_earlier_ones():
    posterior = run(Counting(patience=2000), 10**6)
    assert posterior.record.interrupted
    assert posterior.n_draws == 2002

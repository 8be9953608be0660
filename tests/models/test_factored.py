import numpy as np
import pytest

import mcmc_shape as ms
from mcmc_shape.models.factored import FactoredModel
from tests.support.problems import blob


@pytest.mark.parametrize("kind", ["kernel", "general"])
def test_the_stand_in_agrees_with_the_model_to_five_digits(kind, rng):
    model = blob()
    if kind == "kernel":
        model = ms.build_gp_model(ms.Mesh(rng.normal(0, 10, (300, 3))), ms.GaussianKernel(2, 10), rank=30)
    rough = FactoredModel(model.mean, model.basis)
    assert (rough._mixing is not None) == (kind == "kernel")
    alpha, forces = rng.standard_normal((4, model.rank)), rng.standard_normal((4, *model.mean.shape))
    np.testing.assert_allclose(rough.instance(alpha), model.instance(alpha), atol=1e-4)
    np.testing.assert_allclose(rough.pull_back(alpha, forces), model.pull_back(alpha, forces), atol=1e-3)

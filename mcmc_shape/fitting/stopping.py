"""Running chains until they have converged."""

import math
from collections.abc import Callable

import numpy as np

from mcmc_shape.fitting.progress import Progress
from mcmc_shape.fitting.run import Run
from mcmc_shape.posterior.diagnostics import LEAST_ESS, MOST_RHAT
from mcmc_shape.posterior.posterior import Posterior

# Slow chains are thinned to about this many draws each, which bounds memory and the cost of checking.
_MOST_KEPT = 8000


def sample_until_converged(
    run: Run, first: int, most_steps: int, conclude: Callable[[Run], Posterior], progress: Progress
) -> Posterior:
    """Draw, check and draw more. A `run` that was restored first ends the round that it was in."""
    run.draw_until(min(run.goal or first, run.done + max(most_steps - run.steps, 0) // run.thin))
    try:
        while True:
            posterior, steps = conclude(run), run.steps
            if run.interrupted or steps + run.thin > most_steps or posterior.diagnostics.converged:
                return posterior
            found = posterior.diagnostics
            progress.stage(f"Sampling (ESS {found.least_ess:.0f} of {LEAST_ESS}, R-hat {found.worst_rhat:.3f})")
            # Both the shortfall in ESS and R-hat's excess over 1 fall in proportion to the length.
            needed = max(LEAST_ESS / max(found.least_ess, 1.0), (found.worst_rhat - 1) / (MOST_RHAT - 1))
            more = min(
                math.ceil(steps * np.clip(np.nan_to_num(1.1 * needed, nan=2.0) - 1, 0.25, 1.0)), most_steps - steps
            )
            if run.done + more // run.thin > _MOST_KEPT and more >= 2 * run.thin:
                run.thin_out()
            run.draw_until(run.done + max(more // run.thin, 1))
    except KeyboardInterrupt:
        run.interrupted = True
        return conclude(run)

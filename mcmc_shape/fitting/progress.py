"""A progress line that appears only once a fit has proved slow."""

from tqdm import tqdm

from mcmc_shape.sampling.protocols import Step

_QUIET_SECONDS = 2.0


class Progress:
    """A logger that counts steps on standard error."""

    def __init__(self, show: bool) -> None:
        self._line = tqdm(
            unit=" steps", unit_scale=True, delay=_QUIET_SECONDS, mininterval=0.5, leave=False, disable=not show
        )

    def stage(self, description: str) -> None:
        self._line.set_description_str(description, refresh=False)

    def add(self, steps: int) -> None:
        self._line.update(steps)

    def log(self, step: Step) -> None:
        self.add(1)

    def log_many(self, steps: Step) -> None:
        self.add(len(steps.accepted))

    def close(self) -> None:
        self._line.close()

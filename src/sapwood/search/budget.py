"""How long a search goes on: in work, which repeats exactly, or in seconds, or both."""

import math
import time

from sapwood.kernels.terms.tuning import TUNING


def default_work(n_rows: int) -> float:
    """One unit of work is about a nanosecond on a recent processor."""
    work = TUNING.work_at_1000_rows * math.sqrt(n_rows / 1000)
    return min(max(work, TUNING.least_work), TUNING.most_work)


def useful_share(n_rows: int) -> float:
    """Of the planned work. A handful of rows support only short formulas, which are soon found."""
    return min(n_rows / TUNING.rows_for_all_the_work, 1) ** 2


class Budget:
    def __init__(
        self,
        work: float | None,
        deadline: float | None,
        n_workers: int,
        reserve: float = 0.0,
        planned: float = 0.0,
    ) -> None:
        """`reserve` is the seconds before the deadline that are kept for drawing up the front."""
        self._work, self._deadline = work or math.inf, (deadline or math.inf) - reserve
        self._reserve = reserve
        self._started, self._first_guess = time.monotonic(), 7e8 * n_workers
        self.done = 0.0
        # The same on any machine, if work is set.
        self.planned = planned or work or 1e9 * self.seconds_left

    @property
    def seconds_left(self) -> float:
        return max(0.0, self._deadline - time.monotonic())

    def is_overdue(self, share: float) -> bool:
        """Whether this share of the reserve is gone too."""
        return time.monotonic() > self._deadline + share * self._reserve

    def restart_reserve(self) -> None:
        """For the rare front that must be drawn up twice. It overruns the deadline a little."""
        self._deadline = max(self._deadline, time.monotonic())

    @property
    def total(self) -> float:
        """All the work that will be done, as far as can be told now."""
        elapsed = time.monotonic() - self._started
        rate = (self.done + 0.02 * self._first_guess) / (elapsed + 0.02)
        return min(self._work, self.done + rate * self.seconds_left)

    @property
    def progress(self) -> float:
        return self.done / max(self.total, 1.0)

    def next_epoch(self) -> float:
        """The work of the next epoch, or 0 at the end. There is always a first one."""
        total = self.total
        wanted = max(TUNING.epoch_growth * self.done, TUNING.first_epoch)
        even = max(total / TUNING.fewest_epochs, min(total / 4.5, TUNING.shortest_epoch))
        wanted = min(wanted, even, TUNING.longest_epoch)
        if not self.done:
            return max(wanted, 1e5)
        left = total - self.done
        return 0.0 if left < 0.002 * total else min(wanted, left)

    def end_after(self, work: float) -> None:
        self._work = min(self._work, self.done + work)

    def state(self) -> dict[str, float]:
        return {"work": self._work, "done": self.done, "seconds": time.monotonic() - self._started}

    def restore(self, state: dict[str, float]) -> None:
        self._work, self.done = float(state["work"]), float(state["done"])
        self._started -= state["seconds"]
        self._deadline -= state["seconds"]

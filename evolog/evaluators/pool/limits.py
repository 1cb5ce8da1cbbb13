"""The settings that Processes and Dask share."""

from evolog import checks

MAX_GROWTH_MB = 256
MAX_GROWTH_SHARE = 0.5
"""A large worker is slow to replace and its memory varies more, so it may grow by this share."""


class Limits:
    """When a trial is killed or run again, and when a worker is replaced."""

    def __init__(
        self, timeout: float | None, retries: int, recycle_after: int | None, max_growth_mb: float
    ) -> None:
        self.timeout = checks.timeout(timeout)
        self.retries = checks.whole("retries", retries, 0)
        self.recycle_after = checks.whole_or_none("recycle_after", recycle_after, 1)
        self.max_growth_mb = checks.positive("max_growth_mb", max_growth_mb, "megabytes")

    def worn_out(self, trials: int, baseline: int, memory: int) -> bool:
        """Whether to replace a worker that has run these trials, and grown to this many bytes."""
        if self.recycle_after and trials >= self.recycle_after:
            return True
        allowance = max(self.max_growth_mb * 2**20, MAX_GROWTH_SHARE * baseline)
        return trials > 1 and memory > baseline + allowance

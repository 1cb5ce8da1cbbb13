"""How many trials this machine has room for."""

from importlib import import_module

from evolog.engine.evaluator import Concurrency
from evolog.threads import on_thread


async def slots_for(concurrency: Concurrency) -> int:
    """The number of slots on this machine: for "auto", the cores that this process may use."""
    if concurrency != "auto":
        return concurrency
    joblib = await on_thread(import_module, "joblib")
    return int(joblib.cpu_count())  # unlike the standard library's, it heeds a container's quota

"""Speed and search quality, beside the peers. Run one with `python -m benchmarks.NAME`."""

import os

# Every entrant gets one thread, so that CPU times compare and results repeat.
for _name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(_name, "1")

"""How many threads the numerical work takes."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

thread_pools = cache(ThreadpoolController)
# NumPy lets go of the interpreter only for each operation, so more threads than this wait on one another.
MOST_THREADS = 4


def in_threads(work: Callable[..., None], batches: Sequence[tuple[Any, ...]]) -> None:
    """Call ``work(*batch)`` for batches that write to different places, on the threads that BLAS may use."""
    blas = thread_pools().select(user_api="blas")
    threads = min(MOST_THREADS, len(batches) // 4, *(pool["num_threads"] for pool in blas.info()))
    if threads < 2:
        for batch in batches:
            work(*batch)
        return
    with blas.limit(limits=1), ThreadPoolExecutor(threads) as pool:
        for task in [pool.submit(work, *batch) for batch in batches]:
            task.result()

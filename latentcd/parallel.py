"""Independent tasks through joblib, with the same numbers for any backend and number of workers."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits
from tqdm import tqdm

T = TypeVar("T")


def run_tasks(
    function: Callable[..., T], tasks: Sequence[tuple[Any, ...]], n_jobs: int | None, progress: bool
) -> list[T]:
    """``function(*task)`` for each task in turn. Each gets one thread, since more change the rounding."""
    # The outer limit is the one restored last, whatever the order in which threads leave theirs.
    with threadpool_limits(1):
        answers = Parallel(n_jobs, return_as="generator")(delayed(_alone)(function, task) for task in tasks)
        return list(tqdm(answers, total=len(tasks), disable=not progress, leave=False))


def _alone(function: Callable[..., T], task: tuple[Any, ...]) -> T:
    with threadpool_limits(1):
        return function(*task)

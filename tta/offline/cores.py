"""Independent pieces of work, spread over the machine's cores."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from joblib import Parallel, cpu_count, delayed

from tta.console import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")

_ITEMS_PER_PROCESS = 16
"""Fewer would not repay the start of a process."""
_MAX_PROCESSES = 16


def on_all_cores(
    work: Callable[[Item], Result], items: Sequence[Item], progress: Progress, *, sharers: int = 1
) -> list[Result]:
    """The results in order. `sharers` is how many programs do this at once."""
    processes = min(cpu_count() // sharers, len(items) // _ITEMS_PER_PROCESS, _MAX_PROCESSES)
    results = []
    for result in Parallel(max(1, processes), return_as="generator")(map(delayed(work), items)):
        results.append(result)
        progress(len(results), len(items))
    return results

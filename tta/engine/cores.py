"""Small tiles on several cores. A tile for each core is faster than all the cores on each small layer."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")


def side_by_side(work: Callable[[Item], Result], items: Iterable[Item], *, at_most: int) -> Iterator[Result]:
    """`map` for inference, in order, by up to `at_most` workers that share torch's threads equally."""
    threads = torch.get_num_threads()
    workers = max(count for count in range(1, max(at_most, 1) + 1) if threads % count == 0)
    if workers == 1:
        yield from map(work, items)
        return
    # New threads inherit the count. The caller keeps to it too, as its idle helpers would spin on the cores.
    torch.set_num_threads(threads // workers)
    try:
        with ThreadPoolExecutor(workers) as pool:
            yield from pool.map(torch.inference_mode()(work), items)
    finally:
        torch.set_num_threads(threads)

import os

import pytest
from joblib import cpu_count

from tta.console import no_progress
from tta.errors import InputError
from tta.offline.cores import on_all_cores


def test_results_keep_their_order_and_only_much_work_starts_processes():
    def work(item):
        return item, os.getpid()

    told = []
    items, processes = zip(*on_all_cores(work, range(40), lambda *done: told.append(done)), strict=True)
    assert items == tuple(range(40))
    assert told[-1] == (40, 40)
    assert (os.getpid() in processes) == (cpu_count() == 1)
    assert on_all_cores(work, [7], no_progress) == [(7, os.getpid())]


def test_a_refusal_in_another_process_arrives_as_itself():
    def work(item):
        raise InputError("A case is damaged.")

    with pytest.raises(InputError, match=r"^A case is damaged\.$"):
        on_all_cores(work, range(40), no_progress)

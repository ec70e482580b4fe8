import threading
import time

import pytest
import torch
from tiny_models import tiny_scan, write_v2

from tta import Segmenter
from tta.engine.cores import side_by_side
from tta.engine.ensemble import Ensemble
from tta.model.loading import load_model


@pytest.fixture(autouse=True)
def six_threads():
    threads = torch.get_num_threads()
    torch.set_num_threads(6)
    yield
    torch.set_num_threads(threads)


@pytest.mark.parametrize(("at_most", "workers"), [(0, 1), (1, 1), (2, 2), (5, 3), (6, 6), (40, 6)])
def test_workers_run_together_and_leave_no_thread_idle(at_most, workers):
    together = threading.Barrier(workers, timeout=20)

    def work(item):
        together.wait()
        return item, torch.get_num_threads(), torch.is_inference_mode_enabled()

    with torch.inference_mode():
        results = list(side_by_side(work, range(12), at_most=at_most))
    assert results == [(item, 6 // workers, True) for item in range(12)]
    assert torch.get_num_threads() == 6


@pytest.mark.parametrize("failing", ["worker", "caller"])
def test_a_failure_drops_the_waiting_work_and_gives_the_threads_back(failing):
    begun = []

    def work(item):
        begun.append(item)
        time.sleep(0.01)
        return 1 / (failing != "worker")

    def consume():
        for _ in side_by_side(work, range(1000), at_most=2):
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        consume()
    assert torch.get_num_threads() == 6
    assert len(begun) < 1000


def test_the_scores_do_not_depend_on_the_cores(tmp_path, monkeypatch):
    model, pair, callers, call = write_v2(tmp_path, folds=("0", "1")), tiny_scan(), set(), Ensemble.__call__
    monkeypatch.setattr(
        Ensemble, "__call__", lambda *given: callers.add(threading.get_ident()) or call(*given)
    )
    several = Segmenter(model, "mirror", exact=True, device="cpu").segment(*pair, maps=True)
    assert len(callers) > 1
    torch.set_num_threads(1)
    one = Segmenter(model, "mirror", exact=True, device="cpu").segment(*pair, maps=True)
    assert several.passes == one.passes
    assert max(abs(difference) for difference in several.probability - one.probability) < 1e-4


def test_large_tiles_run_one_at_a_time(tmp_path):
    large = load_model(write_v2(tmp_path, patch=(112, 160, 128)))
    assert Ensemble(large, torch.device("cpu")).most_callers == 1

"""Every long command survives a kill or a full disk: run again, it gives what an unbroken run gives."""

import os
import random
import shutil
import signal
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import interrupting
import pytest
import torch
from stand_ins import WRITERS, write_dataset
from tiny_models import write_v2

ROUNDS = int(os.environ.get("AUTOPET_TTA_TEST_INTERRUPTIONS", 2))
COMMANDS = {
    "segment": "segment --ct {0}/data/a/CTres.nii.gz --pet {0}/data/a/SUV.nii.gz --model {0}/model "
    "-o {1}/mask.mha --report {1}/report",
    "batch": "batch {0}/pair -o {1} --model {0}/model --report",
    "train": "train nnunet {0}/data -o {1} --patch 32 --width 4 --batch 1 --iterations 4 --validate-every 2 "
    "--validation-patches 1",
    "fit": "fit {0}/data -o {1}/coeffs.json --model {0}/model --views {0}/views.json --max-views 2",
    "install": "models install lion-fdg",
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    root = tmp_path_factory.mktemp("inputs")
    write_dataset(root / "data")
    write_dataset(root / "pair", "ab")
    write_v2(root / "model", mirror_axes=(2,))
    WRITERS["views.json"](root / "views.json")
    labels = {f"label {value}" if value else "background": value for value in range(12)}
    shutil.make_archive(root / "lion", "zip", write_v2(root / "lion", channels=("PET",), labels=labels))
    return root


@pytest.fixture(scope="module")
def url(inputs):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=inputs)) as server:
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        yield f"http://127.0.0.1:{server.server_port}/lion.zip"
        server.shutdown()


@pytest.fixture(scope="module", params=COMMANDS)
def job(request, inputs, url, tmp_path_factory):
    """A way to run the command, and the events and the files of an unbroken run."""

    def run(output, **mishap):
        words = [word.format(inputs, output) for word in COMMANDS[request.param].split()]
        return interrupting.run(words, output, url=url, **mishap)

    unbroken = tmp_path_factory.mktemp("unbroken") / "out"
    outcome = run(unbroken)
    assert outcome.status == 0, outcome.errors
    return run, outcome.events, unbroken


def contents(folder):
    """Checkpoints by their weights, as pickles of equal things can differ."""
    return {
        path.relative_to(folder): (
            [each.tolist() for each in weights_in(path)] if path.suffix == ".pth" else path.read_bytes()
        )
        for path in folder.rglob("*")
        if path.is_file() and not any(part.startswith(".partial-") for part in path.parts)
    }


def weights_in(path):
    checkpoint = torch.load(path)
    return (checkpoint.get("network") or checkpoint["network_weights"]).values()


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_killed_anywhere(job, seed, tmp_path):
    run, events, unbroken = job
    # Each round has its own stretch of the run.
    point = 1 + int((seed + random.Random(seed).random()) / ROUNDS * (events - 1))
    assert run(tmp_path / "out", kill_at=point).status == -signal.SIGKILL
    again = run(tmp_path / "out")
    assert again.status == 0, again.errors
    assert contents(tmp_path / "out") == contents(unbroken)


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_disk_full_anywhere(job, seed, tmp_path, request):
    run, _, unbroken = job
    largest = max(path.stat().st_size for path in unbroken.rglob("*") if path.is_file())
    limit = int(largest ** (0.4 + 0.6 * (seed + random.Random(seed).random()) / ROUNDS))
    full = run(tmp_path / "out", largest_file=limit)
    assert full.status == 1
    assert "Traceback" not in full.errors
    assert full.errors.splitlines()[-1].startswith("error: ")
    assert str(tmp_path) in full.errors.splitlines()[-1] or "install" in request.node.name
    assert not list(tmp_path.rglob(".partial-*"))
    again = run(tmp_path / "out")
    assert again.status == 0, again.errors
    assert contents(tmp_path / "out") == contents(unbroken)

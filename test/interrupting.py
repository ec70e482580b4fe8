"""Running a command in a child process that is killed, or finds the disk full, at a chosen point."""

import multiprocessing
import os
import resource
import signal
import sys
from dataclasses import dataclass, replace

import torch

from tta.cli import main
from tta.model.catalogue import CATALOGUE

_FILE_EVENTS = {"open", "os.rename", "os.remove", "os.mkdir", "shutil.rmtree", "tempfile.mkdtemp"}
_CHILDREN = multiprocessing.get_context("forkserver")
_CHILDREN.set_forkserver_preload(
    ["torch._dynamo", "tta.cohort.batch", "tta.measure.picture", "tta.offline.fit.pipeline", "tta.cli"]
)


@dataclass(frozen=True)
class Outcome:
    status: int
    errors: str
    events: int
    """How often the command touched a file in its output folder."""


def run(words, output, *, kill_at=None, largest_file=None, url=None):
    """`kill_at` counts those events. `url` replaces the address of `lion-fdg`."""
    events, (reader, writer) = _CHILDREN.RawValue("i"), _CHILDREN.Pipe(duplex=False)
    arguments = list(map(str, words)), str(output), kill_at, largest_file, url, events, writer
    child = _CHILDREN.Process(target=_child, args=arguments)
    child.start()
    writer.close()
    with reader, open(reader.fileno(), closefd=False) as stream:
        errors = stream.read()
    child.join()
    return Outcome(child.exitcode, errors, events.value)


def _child(words, output, kill_at, largest_file, url, events, errors):
    def count(event, arguments):
        if event in _FILE_EVENTS and output in str(arguments[0]):
            events.value += 1
            if events.value == kill_at:
                os.kill(os.getpid(), signal.SIGKILL)

    os.dup2(errors.fileno(), 2)
    torch.set_num_threads(1)
    os.environ |= {"AUTOPET_TTA_MODELS": output, "no_proxy": "127.0.0.1"}
    CATALOGUE["lion-fdg"] = replace(CATALOGUE["lion-fdg"], url=url)
    if largest_file is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    sys.addaudithook(count)
    sys.argv = ["autopet-tta", *words]
    main()

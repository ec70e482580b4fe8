"""From datasets to a trained model folder."""

import hashlib
import logging
import shutil
from pathlib import Path

from tta.engine.ranks import Ranks
from tta.errors import InputError
from tta.files import write_text
from tta.memory import keep_freed_memory
from tta.offline.cores import on_all_cores
from tta.offline.labelled import labelled_cases
from tta.offline.train.batches import Batches
from tta.offline.train.cache import Cache
from tta.offline.train.history import Milestone
from tta.offline.train.loop import RUN_FOLDER, Loop
from tta.offline.train.settings import Settings
from tta.offline.train.split import read_split, seeded_split
from tta.offline.train.trainee import Trainee

logger = logging.getLogger(__name__)


def train(
    trainee: Trainee,
    dataset: Path,
    output: Path,
    settings: Settings,
    ranks: Ranks,
    *,
    simulated: Path | None = None,
    split: Path | None = None,
    cache: Path | None = None,
) -> list[Milestone]:
    """Train into `output`, or resume the run there. Only a given `cache` outlives the run."""
    run = output / RUN_FOLDER
    if output.exists() and any(output.iterdir()) and not run.is_dir():
        raise InputError(f"{output} is not empty, and holds no run to resume. Choose another folder.")
    if settings.batch % ranks.count:
        raise InputError(
            f"A batch of {settings.batch} cannot be shared by {ranks.count} processes. "
            f"Make --batch a multiple of {ranks.count}."
        )
    cases, bodies = labelled_cases(dataset), labelled_cases(simulated) if simulated else []
    if shared := {case.name for case in cases} & {body.name for body in bodies}:
        raise InputError(f"{dataset} and {simulated} both hold {min(shared)}. Remove it from one.")
    chosen = read_split(split, cases + bodies) if split else seeded_split(cases, settings.seed)
    training, validation = chosen.parts(cases + bodies)
    if not training:
        raise InputError(f"{split or dataset} leaves no patient to train on. Give at least two patients.")

    keep_freed_memory()
    real = set(cases)
    batches = Batches(
        cache=Cache(cache or run / "cache", trainee.recipe),
        settings=settings,
        ranks=ranks,
        training=[case for case in training if case in real],
        simulated=[case for case in training if case not in real],
        validation=validation,
    )
    chosen.train = [case.name for case in training]
    identity = hashlib.sha256(f"({trainee.identity!r}, {settings.identity}, {chosen!r})".encode()).hexdigest()
    loop = Loop(trainee, batches, output, identity=identity)
    if ranks.leads:
        write_text(run / "split.json", chosen.model_dump_json(indent=2) + "\n")
        logger.info("Training on %d cases, validating on %d.", len(training), len(validation))

    if loop.done < settings.iterations:
        with ranks.progress_bar("Preparing") as progress:
            mine = ranks.share(training + validation)
            sizes = on_all_cores(batches.cache.size, mine, progress, sharers=ranks.count)
        batches.move_to_gpu(sum(ranks.pooled(sizes)))
    with ranks.progress_bar("Training") as progress:
        loop.run(progress)
    if ranks.leads:
        shutil.rmtree(run / "cache", ignore_errors=True)
    return loop.history

"""Times every interface, and its rivals, on scans of every size.

    python benchmarks/interfaces.py STUDY [ROW ...] [--scans NAME ...]

STUDY is as for speed.py. `container` runs the image that build.sh made, under a memory cap of 15 GB.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import scans
import SimpleITK as sitk
import stock

from tta import Segmenter
from tta.engine.device import choose_device
from tta.engine.ensemble import Ensemble
from tta.files import BUNDLED
from tta.memory import keep_freed_memory
from tta.model.loading import load_model
from tta.offline.fit.candidates import CANDIDATES
from tta.offline.fit.collect import collect
from tta.scan.datasets import CT_FILE, PET_FILE, Case
from tta.scan.images import read_image, write_image

BATCH_CASES = 3
_PLATFORM_FLAGS = "--rm --memory=15g --memory-swap=15g --network=none --shm-size=128m --pids-limit=256"
CORES = sorted(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Files:
    folder: Path
    ct: Path
    pet: Path

    @property
    def mask(self) -> Path:
        return self.folder / "mask.nii.gz"

    def segmented(self) -> Path:
        if not self.mask.exists():
            segment(self)
        return self.mask


def whole_process(*words: object, environment: Mapping[str, str] = {}, cases: int = 1) -> str:
    """Seconds from cold, and the peak memory of the largest process."""
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        child = subprocess.Popen(
            list(map(str, words)), stdout=log, stderr=log, env={**os.environ, **environment}
        )
        _, status, usage = os.wait4(child.pid, 0)
        log.seek(0)
        if status:
            raise RuntimeError(log.read())
    return f"{(time.perf_counter() - started) / cases:.2f} s, {usage.ru_maxrss * 1024 / 1e9:.1f} GB"


ours = partial(whole_process, sys.executable, "-m", "tta.cli")


def stock_command(files: Files, *, mirror: bool, compiled: bool = False) -> str:
    output = Path(tempfile.mkdtemp(dir=files.folder))
    words = stock.command(BUNDLED / "nnunet", files.ct.parent, output, choose_device().type, mirror=mirror)
    # Stock starts a thread for each core of the machine, even those that it may not use.
    threads = {"nnUNet_def_n_proc": str(min(8, len(CORES)))}
    return whole_process(*words, environment=threads | {"nnUNet_compile": str(compiled)})


def monai(files: Files) -> str:
    script = Path(__file__).with_name("sliding_window.py")
    return whole_process(sys.executable, script, files.ct, files.pet, files.folder / "monai.nii.gz")


def segment(files: Files, *options: str) -> str:
    return ours("segment", "--ct", files.ct, "--pet", files.pet, "-o", files.mask, *options)


def report(files: Files) -> str:
    return segment(files, f"--report={files.folder / 'report'}")


def container(files: Files) -> str:
    for kind, path in ("ct", files.ct), ("pet", files.pet):
        (files.folder / "input/images" / kind).mkdir(parents=True)
        write_image(read_image(path), files.folder / "input/images" / kind / "case.mha")
    flags = [
        *_PLATFORM_FLAGS.split(),
        f"--volume={files.folder / 'input'}:/input:ro",
        f"--env=OMP_NUM_THREADS={len(CORES)}",
    ]
    flags += ["--gpus=all"] * (choose_device().type == "cuda")
    return whole_process("docker", "run", *flags, "autopet-tta").partition(",")[0]


def segmenter(files: Files) -> str:
    """The second call."""
    warm = Segmenter()
    result = [warm.segment(files.ct, files.pet, files.mask) for _ in range(2)][1]
    return f"{sum(result.seconds.values()):.2f} s, {result.passes} passes"


def batch(files: Files) -> str:
    """For each of a few cases."""
    for number in range(BATCH_CASES):
        (case := files.folder / "cohort" / str(number)).mkdir(parents=True)
        (case / CT_FILE).symlink_to(files.ct)
        (case / PET_FILE).symlink_to(files.pet)
    return ours("batch", files.folder / "cohort", "-o", files.folder / "results", cases=BATCH_CASES)


def fit(files: Files) -> str:
    """Predicting one case's 24 views. refit.py times the rest."""
    keep_freed_memory()
    case, started = Case("case", "case", files.ct, files.pet, files.segmented()), time.perf_counter()
    collect(case, [Ensemble(load_model(), choose_device())], CANDIDATES, files.folder / "cache")
    return f"{time.perf_counter() - started:.2f} s"


def evaluate(files: Files) -> str:
    """Against the same mask moved by a voxel, so that there are surfaces to compare."""
    mask = sitk.ReadImage(files.segmented())
    sitk.WriteImage(sitk.CyclicShift(mask, (1, 0, 0)), files.folder / "moved.nii.gz")
    return ours("evaluate", files.mask, files.folder / "moved.nii.gz")


def suv(files: Files) -> str:
    sys.path.append(str(Path(__file__).parents[1] / "test"))
    from dicom_files import BQ_PER_SUV, write_pet

    pet = sitk.ReadImage(files.pet)
    activity = sitk.GetArrayViewFromImage(pet) * BQ_PER_SUV + 1
    write_pet(files.folder / "dicom", activity, spacing=[round(step, 4) for step in pet.GetSpacing()[::-1]])
    return ours("suv", files.folder / "dicom", "-o", files.folder / "suv.nii.gz")


def simulate(files: Files) -> str:
    """One whole body at the scan's spacing."""
    options = [
        "--count=1",
        "--field-of-view=whole-body",
        "--spacing",
        *sitk.ReadImage(files.pet).GetSpacing(),
    ]
    return ours("simulate", "-o", files.folder / "bodies", *options)


ROWS: dict[str, Callable[[Files], str]] = {
    "stock": partial(stock_command, mirror=True),
    "stock-compiled": partial(stock_command, mirror=True, compiled=True),
    "stock-no-tta": partial(stock_command, mirror=False),
    **{row.__name__: row for row in (monai, container, report)},
    "segment": segment,
    **{row.__name__: row for row in (segmenter, batch, fit, evaluate, suv, simulate)},
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("study", type=Path)
    parser.add_argument("rows", nargs="*", metavar="|".join(ROWS), default=list(ROWS))
    parser.add_argument(
        "--scans", nargs="+", choices=scans.NAMES, default=["crop", "median", "psma", "total-body", "hundred"]
    )
    options = parser.parse_args()
    print(f"Cores: {len(CORES)}; {choose_device()}; --help: {ours('--help').partition(',')[0]}")
    orientation = load_model().recipe.orientation
    # Work happens in fresh processes, because a child's peak memory starts from its parent's.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        for scan in options.scans:
            with tempfile.TemporaryDirectory() as name:
                (folder := Path(name)).chmod(0o755)
                pair = fresh.submit(scans.write_scan, scan, options.study, folder / "scan", orientation)
                files = Files(folder, *pair.result())
                for row in options.rows:
                    print(f"{scan}, {row}: {fresh.submit(ROWS[row], files).result()}", flush=True)


if __name__ == "__main__":
    main()

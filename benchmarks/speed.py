"""Times us beside stock nnU-Net, with the same model, on a GPU when there is one.

    python benchmarks/speed.py STUDY [BENCHMARK ...] [--scans NAME ...] [--plans DIR]

STUDY holds a real whole-body CTres.nii.gz and SUV.nii.gz. `network` and `preprocess` give seeded random
weights to the published model whose plans.json is in --plans, and are skipped without it.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

import scans
import SimpleITK as sitk
import stock
import torch

from tta import Segmenter
from tta.engine.device import choose_device, wait_for
from tta.engine.preprocess import prepare
from tta.files import BUNDLED
from tta.measure.metrics import score
from tta.memory import keep_freed_memory
from tta.model.loading import load_model
from tta.scan.grid import voxel_ml
from tta.scan.pair import load_scan

DEVICE = choose_device()
MODEL = BUNDLED / "nnunet"


@dataclass(frozen=True)
class Bench:
    options: argparse.Namespace
    folder: Path
    ct: Path
    pet: Path

    @property
    def ours(self) -> Path:
        return self.folder / "ours.nii.gz"

    @property
    def theirs(self) -> Path:
        return self.folder / "stock/case.nii.gz"

    def agreement(self) -> str:
        ours, theirs = sitk.ReadImage(self.ours), sitk.ReadImage(self.theirs)
        scores = score(sitk.GetArrayFromImage(ours) > 0, sitk.GetArrayFromImage(theirs) > 0, voxel_ml(ours))
        if scores.dice is None:
            return f"stock's mask is empty; ours has {scores.fp_volume_ml:.2f} mL"
        components = scores.tp_lesions + scores.fn_lesions
        return f"Dice {scores.dice:.4f}; of {components} components, {scores.fn_volume_ml:.2f} mL lost"


def seconds(work: Callable[[], object], *, warm: bool = False) -> float:
    if warm:
        work()
    wait_for(DEVICE)
    started = time.perf_counter()
    work()
    wait_for(DEVICE)
    return time.perf_counter() - started


def ratio(theirs: float, ours: float) -> str:
    return f"stock {theirs:.2f} s, ours {ours:.2f} s, {theirs / ours:.1f}×"


def command(bench: Bench) -> str:
    """From cold: the empty cache makes Triton compile its kernels."""
    coeffs, outputs = bench.options.coeffs, []
    environment = os.environ | {"TRITON_CACHE_DIR": tempfile.mkdtemp(dir=bench.folder)}
    ours = [
        sys.executable,
        "-m",
        "tta.cli",
        "segment",
        "--timings",
        f"--coeffs={coeffs}",
        f"--output={bench.ours}",
    ]
    ours += [f"--ct={bench.ct}", f"--pet={bench.pet}"]
    rival = stock.streaming_command if bench.options.streaming else stock.command
    theirs = rival(MODEL, bench.ct.parent, bench.theirs.parent, DEVICE.type, mirror=coeffs == "mirror")
    our_time = seconds(lambda: outputs.append(subprocess.check_output(ours, env=environment, text=True)))
    their_time = seconds(lambda: subprocess.run(theirs, check=True, capture_output=True))
    return f"{ratio(their_time, our_time)}; {outputs[0].split()[-1]} passes; {bench.agreement()}"


def warm(bench: Bench) -> str:
    """File to file. Stock goes first, as a Segmenter tunes the process's allocator."""
    bench.theirs.parent.mkdir(exist_ok=True)
    theirs = stock.Stock(MODEL, ("all",), DEVICE, bench.options.coeffs == "mirror")
    their_time = seconds(
        lambda: theirs.segment(bench.ct, bench.pet, bench.theirs), warm=DEVICE.type == "cuda"
    )
    ours, results = Segmenter(coeffs=bench.options.coeffs), []
    our_time = seconds(lambda: results.append(ours.segment(bench.ct, bench.pet, bench.ours)), warm=True)
    return f"{ratio(their_time, our_time)}; {results[0].passes} passes; {bench.agreement()}"


def _published(bench: Bench) -> tuple[Path, stock.Stock]:
    sys.path.append(str(Path(__file__).parents[1] / "test"))
    from tiny_models import write_v2

    plans, folds = (
        json.loads((bench.options.plans / "plans.json").read_text()),
        tuple("01234"[: bench.options.folds]),
    )
    for key in "normalization_schemes", "use_mask_for_norm":  # without the click channels
        del plans["configurations"]["3d_fullres"][key][2:]
    model = write_v2(bench.folder / "model", plans=plans, folds=folds)
    return model, stock.Stock(model, folds, DEVICE, bench.options.coeffs == "mirror")


def network(bench: Bench) -> str:
    """`--exact`, from prepared input to fused logits."""
    (model, theirs), on_gpu = _published(bench), DEVICE.type == "cuda"
    data = theirs.preprocess(*theirs.read(bench.ct, bench.pet))
    if on_gpu:  # all tiles have one shape, so the first warms it up
        theirs.network(data[:, *map(slice, theirs.predictor.configuration_manager.patch_size)])
    their_time = seconds(lambda: theirs.network(data))
    ours, scan = Segmenter(model, bench.options.coeffs, exact=True), load_scan(bench.ct, bench.pet)
    result = [ours.predict(scan) for _ in range(1 + on_gpu)][-1]
    return f"{ratio(their_time, result.seconds['scout'] + result.seconds['views'])}; {result.passes} passes"


def preprocess(bench: Bench) -> str:
    model, theirs = _published(bench)
    images, scan, recipe = (
        theirs.read(bench.ct, bench.pet),
        load_scan(bench.ct, bench.pet),
        load_model(model).recipe,
    )
    their_time = seconds(lambda: theirs.preprocess(*images))
    keep_freed_memory()  # as a Segmenter does
    return ratio(their_time, seconds(lambda: prepare(scan, recipe, DEVICE), warm=True))


def memory(bench: Bench) -> str:
    """Ours alone, with its time by stage."""
    result = Segmenter(coeffs=bench.options.coeffs).segment(bench.ct, bench.pet, bench.ours)
    peak_kib = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    gpu = f", {torch.cuda.max_memory_reserved() / 1e9:.1f} GB of GPU memory" if DEVICE.type == "cuda" else ""
    stages = ", ".join(f"{stage} {time:.1f}" for stage, time in result.seconds.items())
    total = sum(result.seconds.values())
    return f"{peak_kib * 1024 / 1e9:.1f} GB of RAM{gpu}; {total:.1f} s ({stages}); {result.passes} passes"


BENCHMARKS = {function.__name__: function for function in (command, warm, network, preprocess, memory)}
DEFAULT_SCANS = {
    "cpu": {"command": ["real", "model-spacing", "dozens", "faint"], "warm": ["crop"], "network": ["crop"]},
    "cuda": {
        "command": ["median"],
        "warm": ["median", "model-spacing", "dozens", "faint"],
        "network": ["median"],
    },
}[DEVICE.type] | {"preprocess": ["psma"], "memory": ["longest"]}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("study", type=Path)
    parser.add_argument("benchmarks", nargs="*", metavar="|".join(BENCHMARKS), default=list(BENCHMARKS))
    parser.add_argument("--scans", nargs="+", choices=scans.NAMES)
    parser.add_argument("--coeffs", choices=("mirror", "none"), default="mirror")
    parser.add_argument("--streaming", action="store_true", help="for command: stock's streaming predictor")
    parser.add_argument("--plans", type=Path)
    parser.add_argument("--folds", type=int, choices=range(1, 6), default=1, help="for --plans")
    options = parser.parse_args()
    hardware = (
        torch.cuda.get_device_name() if DEVICE.type == "cuda" else f"{torch.get_num_threads()} CPU threads"
    )
    print(f"{hardware}, torch {torch.__version__}, --coeffs {options.coeffs}")
    for name in options.benchmarks:
        for scan in options.scans or DEFAULT_SCANS[name]:
            if name in ("network", "preprocess") and options.plans is None:
                continue
            # A process for each, so that none inherits another's caches, allocator or peak memory.
            with (
                tempfile.TemporaryDirectory() as folder,
                ProcessPoolExecutor(1, get_context("spawn")) as fresh,
            ):
                pair = scans.write_scan(
                    scan, options.study, Path(folder, "scan"), load_model().recipe.orientation
                )
                line = fresh.submit(BENCHMARKS[name], Bench(options, Path(folder), *pair)).result()
            print(f"{name}, {scan}: {line}", flush=True)


if __name__ == "__main__":
    main()

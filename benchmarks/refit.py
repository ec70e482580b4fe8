"""Times a refit from the cache: 100 cases on autoPET's usual grid, with 24 views.

    python benchmarks/refit.py

Predicting so much takes hours on a CPU, so the cache is filled with made-up predictions: 1 to 40 spheres and
on average 220 mL of tumour a case, each view with its own errors. The scan files, which a refit only hashes,
hold 60 MB of noise a case.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from tta.files import digest
from tta.model.loading import load_model
from tta.offline.fit.cache import Entry, Sparse
from tta.offline.fit.candidates import CANDIDATES
from tta.offline.fit.collect import view_entry

CASES, SHAPE, VOXEL_ML, MEAN_TUMOUR_ML = 100, (326, 400, 400), 0.01244, 220


def made_up(random: np.random.Generator) -> tuple[Sparse, list[Sparse]]:
    count = int(random.integers(1, 41))
    volumes = random.dirichlet(np.ones(count)) * random.exponential(MEAN_TUMOUR_ML)
    indices, truth, log_odds = [], [], []
    for number, millilitres in enumerate([*volumes, *random.exponential(2, 4)]):  # the last four are false
        radius = (millilitres / VOXEL_ML * 3 / (4 * np.pi)) ** (1 / 3)
        reach = int(radius) + 3
        offsets = np.indices((2 * reach + 1,) * 3).reshape(3, -1) - reach
        depth = radius - np.linalg.norm(offsets, axis=0)
        offsets, depth = offsets[:, depth > -2.5], depth[depth > -2.5]
        indices.append(np.ravel_multi_index(tuple(offsets + random.integers(60, 266, (3, 1))), SHAPE))
        truth.append((depth > 0) & (number < count))
        errors = random.normal(0, 0.8, (len(CANDIDATES), 1)) + random.normal(
            0, 0.3, (len(CANDIDATES), len(depth))
        )
        log_odds.append(np.minimum(2 * depth, 8) + random.normal() + errors)
    voxels, first = np.unique(np.concatenate(indices), return_index=True)
    lesions = voxels[np.concatenate(truth)[first]]
    views = [
        Sparse(SHAPE, VOXEL_ML, voxels, (8 * row).astype(np.int8)) for row in np.hstack(log_odds)[:, first]
    ]
    return Sparse(SHAPE, VOXEL_ML, lesions, np.ones(len(lesions), np.int8)), views


def main(folder: Path) -> None:
    random, model, cache = np.random.default_rng(0), load_model(), folder / "fit-cache"
    (folder / "noise").write_bytes(random.bytes(60_000_000))
    for case in range(CASES):
        ct, pet, label = (folder / f"data/{case}/{name}.nii.gz" for name in ("CTres", "SUV", "SEG"))
        ct.parent.mkdir(parents=True)
        ct.hardlink_to(folder / "noise")
        pet.write_text(str(case))
        label.touch()
        scan, (reference, views) = digest(ct, pet), made_up(random)
        Entry.of(cache, scan, digest(label)).write(reference)
        for view, prediction in zip(CANDIDATES, views, strict=True):
            view_entry(cache, scan, model, view).write(prediction)
    size = sum(path.stat().st_size for path in cache.rglob("*.npz")) / CASES / 1e6
    started = time.perf_counter()
    fit = [sys.executable, "-m", "tta.cli", "fit", str(folder / "data"), "-o", str(folder / "coeffs.json")]
    subprocess.run([*fit, "--confirm=0"], check=True)
    print(f"Refit, whole command: {time.perf_counter() - started:.1f} s. Cache: {size:.2f} MB a case.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))

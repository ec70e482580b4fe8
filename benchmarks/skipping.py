"""Shows what skipping passes does to the masks of a dataset, by segmenting each case again with `--exact`.

python benchmarks/skipping.py DATASET [--model DIR|NAME] [--coeffs FILE|none|mirror]
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from tta import Segmenter
from tta.engine.segmenter import Segmentation
from tta.scan.components import components
from tta.scan.datasets import find_cases
from tta.scan.pair import load_scan


def compare(default: Segmentation, exact: Segmentation) -> dict[str, int]:
    """A component is lost, or added, when the other mask has none of its voxels."""
    ours, theirs = (sitk.GetArrayFromImage(result.mask) > 0 for result in (default, exact))
    (our_labels, our_count), (their_labels, their_count) = components(ours), components(theirs)
    both = ours & theirs
    return {
        "components": their_count,
        "lost": their_count - len(np.unique(their_labels[both])),
        "added": our_count - len(np.unique(our_labels[both])),
        "voxels": int(theirs.sum()),
        "differing": int((ours != theirs).sum()),
        "passes": exact.passes,
        "skipped": exact.passes - default.passes,
    }


def describe(name: str, counts: dict[str, int]) -> str:
    return f"{name}: " + ", ".join(f"{count} {what}" for what, count in counts.items())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--coeffs")
    options = parser.parse_args()

    default, exact = (Segmenter(options.model, options.coeffs, exact=each) for each in (False, True))
    cases, total = find_cases(options.dataset), Counter[str]()
    for case in cases:
        scan = load_scan(case.ct, case.pet)
        counts = compare(default.predict(scan), exact.predict(scan))
        total.update(counts)
        print(describe(case.name, counts), flush=True)
    print(describe(f"All {len(cases)}", total))


if __name__ == "__main__":
    main()

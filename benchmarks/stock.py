"""Stock nnU-Net, as its users run it."""

import contextlib
import io
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor


def command(model: Path, scans: Path, output: Path, device: str, *, mirror: bool) -> list[str]:
    """`nnUNetv2_predict_from_modelfolder`, wherever its package is installed."""
    program = "import nnunetv2.inference.predict_from_raw_data as p; p.predict_entry_point_modelfolder()"
    return [*_python(program, scans, output, device, mirror), "-m", str(model)]


def streaming_command(model: Path, scans: Path, output: Path, device: str, *, mirror: bool) -> list[str]:
    """`nnUNetv2_predict_streaming`, which finds a model only by its place among nnU-Net's results."""
    dataset = Path(tempfile.mkdtemp(dir=output.parent), "Dataset001_Model")
    dataset.mkdir()
    (dataset / "nnUNetTrainer__nnUNetPlans__3d_fullres").symlink_to(model)
    program = "import nnunetv2.inference.predict_streaming as p; p.predict_entry_point_streaming()"
    words = [*_python(program, scans, output, device, mirror), "-d", dataset.name, "-c", "3d_fullres"]
    return ["env", f"nnUNet_results={dataset.parent}", *words]


def _python(program: str, scans: Path, output: Path, device: str, mirror: bool) -> list[str]:
    options = ["-i", str(scans), "-o", str(output), "-f", "all", "-device", device, "--disable_progress_bar"]
    return [sys.executable, "-c", program, *options, *([] if mirror else ["--disable_tta"])]


class Stock:
    """The same in a warm process."""

    def __init__(self, model: Path, folds: tuple[str, ...], device: torch.device, mirror: bool) -> None:
        self.predictor = nnUNetPredictor(use_mirroring=mirror, device=device, allow_tqdm=False)
        self.predictor.initialize_from_trained_model_folder(str(model), folds)

    def segment(self, ct: Path, pet: Path, mask: Path) -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            stem = str(mask).removesuffix(".nii.gz")
            self.predictor.predict_single_npy_array(*self.read(ct, pet), output_file_truncated=stem)

    def read(self, *paths: Path) -> tuple[np.ndarray, dict[str, Any]]:
        return self.predictor.plans_manager.image_reader_writer_class().read_images([str(p) for p in paths])

    def preprocess(self, images: np.ndarray, properties: dict[str, Any]) -> torch.Tensor:
        plans, configuration = self.predictor.plans_manager, self.predictor.configuration_manager
        preprocessor = configuration.preprocessor_class(verbose=False)
        arguments = images, None, properties, plans, configuration, self.predictor.dataset_json
        return torch.from_numpy(preprocessor.run_case_npy(*arguments)[0])

    def network(self, data: torch.Tensor) -> None:
        self.predictor.predict_logits_from_preprocessed_data(data)

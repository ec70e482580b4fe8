"""The bundled network under MONAI's sliding window, with linear resampling and no TTA.

python benchmarks/sliding_window.py CT PET MASK
"""

import sys

import numpy as np
import SimpleITK as sitk
import torch
from monai.inferers import sliding_window_inference
from torch.nn.functional import interpolate

from tta.engine.device import choose_device
from tta.model.loading import load_model
from tta.scan.grid import on_grid_of


@torch.inference_mode()
def main(ct: str, pet: str, mask: str) -> None:
    model, device = load_model(), choose_device()
    images = [sitk.ReadImage(path, sitk.sitkFloat32) for path in (ct, pet)]
    volumes = [
        channel.normalisation(torch.from_numpy(sitk.GetArrayFromImage(image)).to(device))
        for channel, image in zip(model.recipe.channels, images, strict=True)
    ]
    size = np.round(np.multiply(volumes[0].shape, images[1].GetSpacing()[::-1]) / model.recipe.spacing)
    data = interpolate(torch.stack(volumes)[None], size.astype(int).tolist(), mode="trilinear")
    with torch.autocast(device.type, enabled=device.type == "cuda"):
        logits = sliding_window_inference(
            data, model.recipe.patch, 4, model.networks[0].to(device), overlap=0.5, mode="gaussian"
        )
    margin = interpolate((logits[:, 1:] - logits[:, :1]).float(), volumes[0].shape, mode="trilinear")
    sitk.WriteImage(on_grid_of(images[1], (margin[0, 0] > 0).byte().cpu().numpy()), mask, True)


if __name__ == "__main__":
    main(*sys.argv[1:])

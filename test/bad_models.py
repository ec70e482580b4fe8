"""Models that must be refused. Any that ran or unpacked would leave something named `escaped`."""

import io
import os
import pickle
import stat
import tarfile
import zipfile

import torch
from tiny_models import write_v2
from user_inputs import POINTER

CHECKPOINT = "fold_0/checkpoint_final.pth"


class Call:
    def __init__(self, function, *arguments):
        self.reduced = function, arguments

    def __reduce__(self):
        return self.reduced


def write_zip(path, name, link):
    with zipfile.ZipFile(path, "w") as zipped:
        member = zipfile.ZipInfo(name)
        member.external_attr = (stat.S_IFLNK if link else stat.S_IFREG) << 16
        zipped.writestr(member, link or "content")


def write_tar(path, name, link):
    with tarfile.open(path, "w") as tar:
        member = tarfile.TarInfo(name)
        member.type, member.linkname = (tarfile.SYMTYPE if link else tarfile.REGTYPE), link
        tar.addfile(member, io.BytesIO())


def edit_weights(folder, change):
    """Change the tensors of the last layers."""
    checkpoint = torch.load(folder / CHECKPOINT)
    weights = checkpoint["network_weights"]
    weights.update({name: change(tensor) for name, tensor in weights.items() if "seg_layers" in name})
    torch.save(checkpoint, folder / CHECKPOINT)


def _code(folder):
    return {"network_weights": Call(os.mkdir, str(folder / "escaped"))}


def _v1_with_code(folder):
    (folder / "fold_0").mkdir(parents=True)
    (folder / "fold_0/model_final_checkpoint.model").touch()
    (folder / "plans.pkl").write_bytes(pickle.dumps(_code(folder)))


def _archive(folder):
    folder.mkdir(exist_ok=True)
    write_tar(folder / "model.tgz", "../../escaped", "")


BAD_MODELS = {
    "checkpoint with code": (
        lambda folder: torch.save(_code(folder), write_v2(folder) / CHECKPOINT),
        "could run code",
    ),
    "pickle with code": (_v1_with_code, "could run code"),
    "archive": (_archive, "holds no nnU-Net model"),
    "Git LFS pointer": (
        lambda folder: (write_v2(folder) / CHECKPOINT).write_bytes(POINTER),
        "Git LFS pointer",
    ),
    "NaN": (
        lambda folder: edit_weights(write_v2(folder), lambda tensor: tensor * torch.nan),
        "pth holds NaN",
    ),
}

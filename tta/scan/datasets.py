"""The cases of a dataset folder, in autoPET's layout, in nnU-Net's raw layout, or as DICOM studies."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import AliasChoices, BaseModel, Field

from tta.errors import InputError
from tta.files import read_json
from tta.scan.folders import folders_under

CT_FILE, PET_FILE, LABEL_FILE = "CTres.nii.gz", "SUV.nii.gz", "SEG.nii.gz"
_AUTOPET_PATIENT = re.compile(r"(?:petct|fdg|psma)_[0-9a-f]{10,}", re.IGNORECASE)
_CHANNEL_NAMES = {"CT": {"ct", "ctres"}, "PET": {"pet", "pt", "suv"}}
_LONGEST_NAME, _LONGEST_NAME_BYTES = 100, 230  # leaves room for suffixes within a file name's 255 bytes


@dataclass(frozen=True)
class Case:
    """One study. A missing CT or PET file is refused when it is read, so that it stops no other case."""

    name: str
    """Unique in its dataset, and safe as a file name."""
    patient: str
    ct: Path
    """An image file, or the folder of a DICOM study."""
    pet: Path
    label: Path | None


class _RawDataset(BaseModel):
    """What we read of nnU-Net's `dataset.json`. Its first version called the channels `modality`."""

    channels: dict[int, str] = Field(validation_alias=AliasChoices("channel_names", "modality"))
    file_ending: str = ".nii.gz"


def find_cases(root: Path) -> list[Case]:
    """Every case under `root`, sorted by name. Refuses a folder that holds none."""
    if not root.is_dir():
        raise InputError(f"{root}: no such folder. Check the path.")
    cases = _nnunet_cases(root) if (root / "imagesTr").is_dir() else _autopet_cases(root)
    cases = cases or _dicom_cases(root)
    if not cases:
        raise InputError(
            f"{root} holds no cases. Give a folder with {CT_FILE} and {PET_FILE} at any depth, "
            "one with imagesTr and dataset.json, or one of DICOM studies."
        )
    return sorted(_with_safe_names(cases, root), key=lambda case: case.name)


def safe_name(name: str) -> str:
    """Without what a file name cannot hold, or a first character that makes it an option or a formula."""
    safe = re.sub(r"^\W+|[^\w.+-]+", "_", name)[:_LONGEST_NAME]
    return safe.encode()[:_LONGEST_NAME_BYTES].decode(errors="ignore")


def _autopet_cases(root: Path) -> list[Case]:
    folders = [f for f in folders_under(root) if (f / CT_FILE).exists() or (f / PET_FILE).exists()]
    grouped_by_patient = len({folder.parent for folder in folders}) > 1
    cases = []
    for folder in folders:
        parts = folder.relative_to(root).parts or (root.resolve().name,)
        patient = "/".join(parts[:-1] if grouped_by_patient and len(parts) > 1 else parts)
        name, label = "_".join(parts), folder / LABEL_FILE
        cases.append(
            Case(name, patient_of(name, patient), folder / CT_FILE, folder / PET_FILE, _if_present(label))
        )
    return cases


def _nnunet_cases(root: Path) -> list[Case]:
    description = root / "dataset.json"
    dataset = read_json(description, _RawDataset)
    ct, pet = (_channel(dataset.channels, modality, description) for modality in ("CT", "PET"))
    images, ending = root / "imagesTr", dataset.file_ending
    pattern = re.compile(rf"([^.].*)_\d{{4}}{re.escape(ending)}")
    names = {match[1] for file in images.iterdir() if (match := pattern.fullmatch(file.name))}
    return [
        Case(
            name,
            patient_of(name, name),
            images / f"{name}_{ct:04d}{ending}",
            images / f"{name}_{pet:04d}{ending}",
            _if_present(root / "labelsTr" / f"{name}{ending}"),
        )
        for name in names
    ]


def _dicom_cases(root: Path) -> list[Case]:
    from tta.scan.dicom.studies import find_studies  # pydicom is slow to import

    return [Case(name, name, folder, folder, None) for folder, name in find_studies(root).items()]


def _channel(channels: dict[int, str], modality: str, description: Path) -> int:
    found = [index for index, name in channels.items() if name.strip().lower() in _CHANNEL_NAMES[modality]]
    if len(found) != 1:
        raise InputError(
            f"{description}: the channel names {list(channels.values())} do not say which one is the "
            f'{modality}. Name exactly one channel "CT" and one "PET".'
        )
    return found[0]


def patient_of(name: str, otherwise: str) -> str:
    """autoPET's names carry the patient, who may have several studies."""
    match = _AUTOPET_PATIENT.search(name)
    return match[0] if match else otherwise


def _if_present(path: Path) -> Path | None:
    return path if path.exists() else None


def _with_safe_names(cases: list[Case], root: Path) -> Iterator[Case]:
    """Names that collide once they are safe are told apart by the case's place in the dataset."""
    names = [safe_name(case.name) for case in cases]
    uses = Counter(name.casefold() for name in names)
    for case, name in zip(cases, names, strict=True):
        if uses[name.casefold()] > 1:
            name += "_" + hashlib.sha256(bytes(case.pet.relative_to(root))).hexdigest()[:8]
        yield replace(case, name=name)

"""An archive, downloaded or at hand, to a model that can be given by name."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from tta.console import Progress, no_progress
from tta.errors import ModelError
from tta.model.archives import download, unpack, verify
from tta.model.catalogue import CATALOGUE, installed_folder
from tta.model.folder import find_plans, open_folder
from tta.model.packing import pack_folder

logger = logging.getLogger(__name__)


def install_model(
    name: str,
    *,
    archive: Path | None = None,
    orientation: str | None = None,
    channels: Sequence[str] | None = None,
    progress: Progress = no_progress,
) -> Path:
    """Install a published model, or any archive under a name of the user's own, and return its folder."""
    destination = installed_folder(name)
    published = CATALOGUE.get(name)
    if destination.exists():
        if archive or orientation or channels:
            raise ModelError(f"{name} is already installed. To replace it, delete {destination} first.")
        return destination
    if not (published or archive):
        raise ModelError(
            f"{name} is not in the catalogue. Choose from {', '.join(CATALOGUE)}, or give its --archive."
        )

    with _scratch_beside(destination) as scratch:
        unpacked, fetched = scratch / "unpacked", scratch / "download"
        unpacked.mkdir()
        origin = str(archive or CATALOGUE[name].url)
        checksum = published.checksum if published else None
        try:
            if archive is None:
                logger.info("Downloading %s", origin)
                download(origin, fetched, progress)
            verify(archive or fetched, checksum=checksum)
            unpack(archive or fetched, unpacked)
            fetched.unlink(missing_ok=True)

            folder = open_folder(_full_resolution(unpacked))
            known = published.sidecar.model_dump(exclude_none=True) if published else {}
            sidecar = folder.sidecar.model_copy(update=known | {"name": name})
            sidecar = sidecar.overridden(orientation=orientation, channels=channels)
            pack_folder(replace(folder, sidecar=sidecar), scratch / "packed")
            (scratch / "packed").rename(destination)
        except ModelError as refusal:
            # The scratch paths are about to vanish; the user knows the files by where they came from.
            raise ModelError(
                str(refusal).replace(str(unpacked), origin).replace(str(fetched), origin)
            ) from None
    if published and not checksum:
        logger.info("No checksum is published for %s; the archive's own checks passed.", name)
    return destination


@contextmanager
def _scratch_beside(destination: Path) -> Iterator[Path]:
    """One installation at a time uses it, so that each clears the gigabytes that a killed one left."""
    scratch = destination.with_name(".partial-model")
    with FileLock(destination.with_name(".lock")):
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        try:
            yield scratch
        finally:
            shutil.rmtree(scratch)


def _full_resolution(root: Path) -> Path:
    """nnU-Net exports all the configurations of a dataset in one archive."""
    found = [plans.parent for plans in find_plans(root) if "3d_fullres" in str(plans.relative_to(root))]
    return found[0] if len(found) == 1 else root

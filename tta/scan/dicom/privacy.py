"""Keeping patients' identities out of messages. Exports put them in file names and descriptions."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import permutations
from pathlib import Path

from tta.errors import InputError
from tta.scan.dicom.header import Header

_SHORTEST = 2  # characters; hiding initials would garble every message
_LETTER = r"[^\W\d_]"


def redacted(text: str, headers: Iterable[Header]) -> str:
    """`text` without the names, IDs and birth dates that the headers hold."""
    secrets = set()
    for header in {(h.text("PatientID"), h.text("PatientBirthDate")): h for h in headers}.values():
        name = header.text("PatientName")
        with suppress(Exception):  # a damaged name is hidden as it is stored
            name = str(header.dataset.get("PatientName") or "")
        names = re.split(r"[\^=, ]+", name)
        run_together = map("".join, permutations(names[:3], 2))
        secrets |= {header.text("PatientID"), header.text("PatientBirthDate"), *names, *run_together}
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST:
            # Only whole words and numbers: someone called "Patient" must not garble "PatientWeight".
            before, after = (r"\d" if end.isdigit() else _LETTER for end in (secret[0], secret[-1]))
            text = re.sub(rf"(?<!{before}){re.escape(secret)}(?!{after})", "***", text, flags=re.IGNORECASE)
    return text


@contextmanager
def discreetly(headers: Iterable[Header], folder: Path, alias: str | None) -> Iterator[None]:
    """Redact any refusal, by the headers known at that moment. An alias hides the folder's path whole."""
    try:
        yield
    except (InputError, OSError) as refusal:
        message = str(refusal).replace(str(folder), alias) if alias else str(refusal)
        raise InputError(redacted(message, headers)) from None

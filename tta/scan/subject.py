"""What a check's messages are about."""

import logging
from dataclasses import dataclass, field

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Subject:
    """The CT or the PET. As a string, it is its name."""

    modality: str
    name: str
    warnings: list[str] = field(default_factory=list)
    """These go into results, so they leave out the name: a path may name the patient."""

    def __str__(self) -> str:
        return self.name

    def warn(self, predicate: str) -> None:
        logger.warning("%s %s", self, predicate)
        self.warnings.append(f"The {self.modality} {predicate}")

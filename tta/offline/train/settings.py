"""How a network is trained. Light to import, as the command line shows these defaults."""

from dataclasses import dataclass, field, fields
from enum import StrEnum

_EARLY_SHARE = 0.8


class Augmentation(StrEnum):
    PAPER = "paper"
    """Rare flips and quarter turns, and a shift of intensity."""
    WIDE = "wide"
    """Mirroring, rotation, zoom, bending, another scanner's look, and cropped fields of view."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The defaults are the paper's."""

    iterations: int = 30_000
    batch: int = 2
    """Patches in an iteration, over all processes."""
    learning_rate: float = 1e-4
    decay: bool = False
    """Warm the learning rate up, then lower it steadily to nothing."""
    weight_decay: float = 1e-5
    augmentation: Augmentation = Augmentation.PAPER
    simulated_share: float = 0.5
    """The share of patches that come from simulated bodies, when there are any."""
    validate_every: int = 500
    validation_patches: int = 100
    mixed_precision: bool = True
    seed: int = 0
    early_patch: int | None = field(default=None, repr=False)
    """The side of the smaller patches that most iterations draw, for more lesions at the same cost."""
    mine_every: int | None = field(default=None, repr=False)
    """Iterations between searches for the network's mistakes, around which more patches are then cut."""

    @property
    def identity(self) -> str:
        """What a run must share with the one that it resumes. Optional settings count only where set."""
        optional = {each.name: getattr(self, each.name) for each in fields(self) if not each.repr}
        return repr(self) + "".join(f" {name}={value}" for name, value in optional.items() if value)

    def mines_at(self, iteration: int) -> bool:
        return self.mine_every is not None and iteration % self.mine_every == 0

    def early_patch_at(self, iteration: int) -> int | None:
        """The last iterations use whole patches, as segmenting does."""
        return self.early_patch if iteration < _EARLY_SHARE * self.iterations else None

    def learning_rate_at(self, iteration: int) -> float:
        if not self.decay:
            return self.learning_rate
        warm_up = min(1, (iteration + 1) / (0.03 * self.iterations))
        return self.learning_rate * warm_up * (1 - iteration / self.iterations)

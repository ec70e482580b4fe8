"""Refusals. Each message names the file, the cause and the remedy, and is shown without a traceback."""


class RefusalError(Exception):
    """Something that the user can put right."""


class InputError(RefusalError):
    """A scan, mask, dataset or option cannot be used."""


class ModelError(RefusalError):
    """A model or coefficient file cannot be used."""


def abridged(names: list[str], *, most: int = 5) -> str:
    """A list that fits in a message."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")

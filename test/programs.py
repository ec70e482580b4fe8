"""Running the package's programs in this process, which spares their start-up."""

import sys
from unittest import mock

from tta import cli


def refusal_of(main, words):
    """The message that it exits with, or None. What would be a traceback is raised."""
    with mock.patch.object(sys, "argv", ["program", *map(str, words)]):
        try:
            main()
        except SystemExit as ended:
            return ended.code or None
    return None


def autopet_tta(*words):
    return refusal_of(cli.main, words)

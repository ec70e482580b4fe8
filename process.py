"""The container's entry point: segment the case in /input and write its mask to /output."""

import time

from tta.memory import lasting_objects

if __name__ == "__main__":
    started = time.monotonic()  # importing torch counts against the time limit too
    with lasting_objects():
        from tta.challenge import main

    main(started)

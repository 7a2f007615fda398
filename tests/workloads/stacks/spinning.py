"""Burns CPU time, and says where by CPython's own account. Runs on 2.7 too."""

import json
import os
import resource
import sys
import time
import traceback

RUSAGE_THREAD = 1


def cpu_seconds():
    if sys.version_info >= (3,):
        return time.clock_gettime(time.CLOCK_THREAD_CPUTIME_ID)
    time.clock()  # Brings getrusage up to date. Alone, it lags by up to a scheduler tick.
    return sum(resource.getrusage(RUSAGE_THREAD)[:2])


def burn(seconds):
    end = cpu_seconds() + seconds
    while cpu_seconds() < end:
        for _ in range(2000):
            pass


def spin(seconds=0.03):
    """Prints the PID and the callers as one line of JSON, then burns."""
    frame, names = sys._getframe(1), []
    places = traceback.extract_stack(frame)
    while frame:
        names.insert(0, getattr(frame.f_code, "co_qualname", frame.f_code.co_name))
        frame = frame.f_back
    stack = ["%s (%s:%d)" % (names[i], place[0], place[1]) for i, place in enumerate(places)]
    os.write(1, (json.dumps({"pid": os.getpid(), "stack": stack}) + "\n").encode())
    burn(seconds)
    return seconds


if __name__ == "__main__":
    spin(0.1)

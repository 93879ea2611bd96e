"""The child process that runs cases, under a watchdog and a memory limit. It reports in lines of JSON."""

import faulthandler
import itertools
import json
import logging
import os
import resource
import signal
import sys
import time
import traceback
import warnings
from pathlib import Path

from tests.fuzz import cases
from tests.fuzz.targets import seeds_of

PREPARING = 300
"""Seconds for making seeds, or for compiling a kernel."""


def watch(seconds):
    """End this process after so much processor time, or far more by the clock. Neither needs the GIL."""
    signal.setitimer(signal.ITIMER_PROF, seconds)
    faulthandler.dump_traceback_later(60 + 10 * seconds, exit=True)


class Compiling(logging.Handler):
    def emit(self, record):
        watch(PREPARING)


def offline(event, _):
    """No input may lead to the network, so a connection, a datagram or a look-up is stopped, and is a find."""
    if event.startswith(("socket.connect", "socket.send", "socket.getaddrinfo", "socket.gethostby")):
        print(f"{event} was called", file=sys.stderr, flush=True)
        os.abort()


def kind_of(error):
    """Name a find by its type and the last of our own lines that it passed."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename).is_relative_to(cases.ROOT / "sensorio")] or frames
    frame = own[0 if isinstance(error, RecursionError) else -1]
    return f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"


def work(job, report):
    folder, target = Path(job["folder"]), job["target"]
    watch(PREPARING)
    seeds = None if job["replay"] else seeds_of(target)
    spent = job["spent"]
    for number in itertools.count(job["first"]):
        mutants = number - len(seeds) if seeds else number
        if mutants >= job["count"] or spent >= job["seconds"]:
            break
        if seeds:
            cases.draw(seeds, folder, target, job["seed"], number)
        report(started=number, spent=spent)
        watch(job["patience"])
        began = time.process_time()
        try:
            report(accepted=cases.run(folder), valid=mutants < 0)
        except Exception as error:
            report(kind=kind_of(error), detail="".join(traceback.format_exception(error, limit=-12)))
        watch(PREPARING)
        spent += (time.process_time() - began) * (mutants >= 0)
    report(done=True)


def main():
    # Libraries print, so reports get a descriptor of their own.
    channel = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    faulthandler.enable()
    sys.addaudithook(offline)
    faulthandler.register(signal.SIGPROF, chain=True)
    logging.getLogger().addHandler(logging.NullHandler())
    logging.getLogger("sensorio.kernel").addHandler(Compiling())
    logging.getLogger("sensorio.kernel").setLevel(logging.INFO)
    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_DATA, (int(sys.argv[1]),) * 2)

    def report(**facts):
        print(json.dumps(facts), file=channel)
        if "kind" in facts:
            sys.stdin.readline()  # The files must stay until the parent has copied them.

    while line := sys.stdin.readline():
        work(json.loads(line), report)


if __name__ == "__main__":
    main()

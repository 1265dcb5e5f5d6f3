"""Runs a file's cases: `python FILE bug|clean NAME...`. A case takes `bug`."""

import faulthandler
import gc
import sys
import traceback


def name_stream(name, handle):
    print(f"{name} is stream {handle:#x}", flush=True)


def run(cases, wait, races=False):
    """`wait` waits for the device.

    A race first runs clean, as first launches stall the host. It then runs three times, as a
    sample of machine code may wait for the device and so let the old use end.
    """
    variant, *names = sys.argv[1:]
    bug = variant == "bug"
    for name in names:
        print("started", name, flush=True)
        faulthandler.dump_traceback_later(150, exit=True)
        try:
            for turn, has_bug in enumerate([False, bug, bug, bug] if races else [bug]):
                cases[name](has_bug)
                wait()
                if races and turn == 0:
                    gc.collect()  # a compiler leaves its arguments in cycles
        except Exception:
            traceback.print_exc()
        else:
            print("finished", name, flush=True)

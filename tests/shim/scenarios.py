"""Small uses of the driver, each with a bug and without. They run under `cucatch run`.

    python scenarios.py RESULTS.json GROUP...

A scenario's docstring lists, between `|`, what its buggy form's only report must say.
"""

import importlib
import json
import sys
import traceback

from driver_api import connect
from scenario_parts import SCENARIOS

from cucatch.run import client

TOPICS = (
    *("memory", "pool", "launch", "graph", "graph_memory", "stream"),
    *("steering", "unchanged", "remembering", "settling"),
)
for topic in TOPICS:
    importlib.import_module(f"{topic}_scenarios")


def attempt(cu, function, bug):
    print(f"--- {function.__name__}, bug={bug}", file=sys.stderr, flush=True)
    error = ""
    try:
        function(cu, bug)
    except Exception:
        error = traceback.format_exc()
    return {"reports": client.checkpoint(), "error": error}


def main(results_file, *groups):
    cu, results = connect(), {}
    for group in groups:
        for name, function in SCENARIOS.items():
            if function.group == group and function.needs != ("stand-in" if cu.is_real else "gpu"):
                results[name] = [attempt(cu, function, bug) for bug in (False, True)]
                with open(results_file, "w") as file:
                    json.dump(results, file)


if __name__ == "__main__":
    main(*sys.argv[1:])

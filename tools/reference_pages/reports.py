"""Kinds of report, JSON fields and reasons"""

from collections import defaultdict
from collections.abc import Iterator

from cucatch import gaps
from cucatch.cli import instrument
from cucatch.run.supervisor import faults, main, summary
from cucatch.runtime import details, log
from reference_pages.definitions import description, enumeration, keys, record
from reference_pages.markdown import sentence, table

_PARTS = (details.Allocation, details.Element, details.Reuse, details.Location)


def parts() -> Iterator[str]:
    yield from ("## Kinds", "In Python, a kind is a `cucatch.Kind`.", enumeration(details.Kind))
    yield "A `leak` or a `device-fault` is reported too, but in JSON it belongs to the summary."
    yield "## Fields"
    yield (
        "A `cucatch.Violation` and its JSON object have the same fields. In JSON, addresses are\n"
        "hexadecimal strings. A `Stack` is a list of `Location`s, innermost first."
    )
    yield record(details.Details, "offset", "source")
    for item in _PARTS:
        yield from (f"### `{item.__name__}`", description(item), record(item))
    yield "## The summary of `cucatch run`"
    yield keys(summary.summary_document, main.supervise)
    yield from ("### `FaultLaunch`", description(faults.FaultLaunch), record(faults.FaultLaunch))
    yield "## Statistics"
    yield "These are `Sanitizer.statistics` and, with `backend`, the summary of `cucatch launch`."
    yield record(log.Statistics)
    yield "## The summary of `cucatch instrument`"
    yield keys(instrument._summarise, instrument.main)
    yield from ("## Reasons", "Why something goes unchecked, and what you can do about it.")
    by_advice = defaultdict(list)
    for reason, advice in gaps.ADVICE.items():
        by_advice[advice].append(reason.replace("{}", "..."))
    rows = [(reason, sentence(advice)) for advice, group in by_advice.items() for reason in group]
    yield table(("Reason", "Advice"), rows)

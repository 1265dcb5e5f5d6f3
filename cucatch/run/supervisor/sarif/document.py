"""The whole SARIF file: the results, and what the run could not look at."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

from cucatch import __version__
from cucatch.run.supervisor.findings import Findings
from cucatch.run.supervisor.sarif.messages import escaped
from cucatch.run.supervisor.sarif.project import Project
from cucatch.run.supervisor.sarif.results import results
from cucatch.run.supervisor.sarif.rules import RULES, descriptor
from cucatch.run.supervisor.summary import gaps_of, is_inconclusive, opening_lines
from cucatch.runtime.report_text import with_advice

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_NOTIFICATIONS = {
    "summary": "What the run found, and how many launches it checked",
    "unchecked": "What went unchecked, and what to do about it",
    "cut-short": "The program failed or was ended, so it may not have reached all its kernels",
    "warning": "A warning of cucatch's",
}


def to_sarif(findings: Findings, summary: Mapping[str, Any], project: Project, program: str) -> str:
    found = results(findings, project, program)
    # GitHub drops the results of a run that was not successful. It takes a successful one without
    # results to have fixed every alert.
    has_verdict = bool(found) or not (
        summary["program_status"] or is_inconclusive(summary, findings.config)
    )
    driver = {
        "name": "cucatch",
        "version": __version__,
        "rules": list(map(descriptor, RULES)),
        "notifications": [
            {"id": name, "shortDescription": {"text": text}}
            for name, text in _NOTIFICATIONS.items()
        ],
    }
    invocation = {
        "executionSuccessful": has_verdict,
        "toolExecutionNotifications": list(_notifications(findings, summary, has_verdict)),
        "properties": {name: value for name, value in summary.items() if type(value) is int},
    }
    run = {
        "tool": {"driver": driver},
        "invocations": [invocation],
        "originalUriBaseIds": project.bases(),
        "columnKind": "unicodeCodePoints",
        "results": found,
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _notifications(
    findings: Findings, summary: Mapping[str, Any], has_verdict: bool
) -> Iterator[dict[str, Any]]:
    opening = opening_lines(findings.violations, summary)
    if has_verdict:
        yield _notification("summary", "note", *opening)
    else:
        yield _notification("summary", "error", "the run has no verdict", *opening)
    for gap in gaps_of(summary):
        lines = with_advice([gap._replace(lines=gap.lines or [gap.reason])])
        yield _notification("unchecked", "warning", *lines)
    if summary["halted"]:
        yield _notification("cut-short", "warning", "--halt-on-error ended the program")
    elif status := summary["program_status"]:
        yield _notification("cut-short", "warning", f"the program ended with status {status}")
    for warning in summary["warnings"]:
        yield _notification("warning", "warning", warning)


def _notification(name: str, level: str, *lines: str) -> dict[str, Any]:
    text = "\n".join(escaped(line.strip()) for line in lines)
    return {"descriptor": {"id": name}, "level": level, "message": {"text": text}}

"""Violations as versioned JSON, for tools."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from cucatch.errors import InputError
from cucatch.runtime.details import Allocation, Element, Kind, Location, Reuse, Stack
from cucatch.runtime.violation import Violation

REPORT_FORMAT = "cucatch-report"
REPORT_VERSION = 1


def to_json(violations: Sequence[Violation], summary: Mapping[str, Any] | None = None) -> str:
    """A whole report. `summary` is whatever else the command has to say about the run."""
    document = {
        "format": REPORT_FORMAT,
        "version": REPORT_VERSION,
        "violations": [to_document(violation) for violation in violations],
        "summary": dict(summary or {}),
    }
    return json.dumps(document, indent=2) + "\n"


def from_json(text: str, name: str = "<report>") -> tuple[list[Violation], dict[str, Any]]:
    """The violations and the summary that `to_json` was given."""
    try:
        document = json.loads(text)
        if document["format"] != REPORT_FORMAT:
            raise ValueError
        if document["version"] > REPORT_VERSION:
            raise InputError(
                f"written by a newer cucatch (report version {document['version']}; "
                f"this one reads version {REPORT_VERSION})",
                name,
            )
        return [from_document(item) for item in document["violations"]], document["summary"]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise InputError("not a cucatch report, or a damaged one", name) from None


def to_document(violation: Violation) -> dict[str, Any]:
    """Addresses are hexadecimal strings, as many readers hold numbers in 53 bits."""
    allocation = violation.allocation
    return {
        **vars(violation),
        "kind": violation.kind.value,
        "address": hex(violation.address),
        "offset": violation.offset,
        "source": violation.source,
        "frames": _stack_document(violation.frames),
        "host_stack": _stack_document(violation.host_stack),
        "allocation": allocation and _allocation_document(allocation),
        "reached": violation.reached and _allocation_document(violation.reached),
        "element": violation.element and dict(vars(violation.element)),
        "reuse": violation.reuse and _reuse_document(violation.reuse),
    }


def from_document(document: Mapping[str, Any]) -> Violation:
    converted: dict[str, Any] = {
        "kind": Kind(document["kind"]),
        "address": int(document["address"], 16),
        "thread": document["thread"] and tuple(document["thread"]),
        "block": document["block"] and tuple(document["block"]),
        "frames": _read_stack(document["frames"]),
        "host_stack": _read_stack(document["host_stack"]),
        "allocation": document["allocation"] and _read_allocation(document["allocation"]),
        "reached": _read_allocation(document["reached"]) if document.get("reached") else None,
        "suppression": document.get("suppression", ""),
        "code_offset": document.get("code_offset"),
        "element": _read_element(document["element"]) if document.get("element") else None,
        "stream": document.get("stream", ""),
        "reuse": _read_reuse(document["reuse"]) if document.get("reuse") else None,
    }
    return Violation(
        **{name: document[name] for name in Violation.__dataclass_fields__.keys() - converted},
        **converted,
    )


def _allocation_document(allocation: Allocation) -> dict[str, Any]:
    return {
        **vars(allocation),
        "base": hex(allocation.base),
        "allocated_at": _stack_document(allocation.allocated_at),
        "freed_at": _stack_document(allocation.freed_at),
    }


def _read_allocation(document: Mapping[str, Any]) -> Allocation:
    return Allocation(
        int(document["base"], 16),
        document["size"],
        document["description"],
        document["name"],
        document["freed"],
        _read_stack(document["allocated_at"]),
        _read_stack(document["freed_at"]),
    )


def _reuse_document(reuse: Reuse) -> dict[str, Any]:
    return {
        **vars(reuse),
        "host_stack": _stack_document(reuse.host_stack),
        "allocation": _allocation_document(reuse.allocation),
    }


def _read_reuse(document: Mapping[str, Any]) -> Reuse:
    stack, allocation = (
        _read_stack(document["host_stack"]),
        _read_allocation(document["allocation"]),
    )
    return Reuse(document["stream"], document["kernel"], stack, allocation)


def _read_element(document: Mapping[str, Any]) -> Element:
    return Element(
        document["name"], document["type"], tuple(document["indices"]), tuple(document["shape"])
    )


def _stack_document(stack: Stack) -> list[dict[str, Any]]:
    return [location._asdict() for location in stack]


def _read_stack(documents: Sequence[Mapping[str, Any]]) -> Stack:
    return tuple(Location(*(item[name] for name in Location._fields)) for item in documents)

"""What a comparison says."""

from __future__ import annotations

import json
from types import SimpleNamespace

from ._rendered import Rendered


class Comparison(Rendered):
    """The result of `compare`. Its parts have the fields of its JSON as attributes, as in `changes[0].ratio`."""

    comparable: bool
    """Whether the sides have anything in common: a name, or timed steps."""
    unit: str
    """What stands for a step: `step`, `repeat` or `capture`."""
    before: SimpleNamespace
    """What was compared of the first input."""
    after: SimpleNamespace
    """What was compared of the second."""
    step: SimpleNamespace | None
    """The time of a step, if both sides can tell."""
    totals: list[SimpleNamespace]
    """The sums of work and of communication."""
    changes: list[SimpleNamespace]
    """The names that both sides have: group by group and clock by clock, the largest change first."""
    appeared: list[SimpleNamespace]
    """The names that only the second has."""
    vanished: list[SimpleNamespace]
    """The names that only the first has."""
    notes: list[str]
    """What was assumed or left out, and how to read the result."""

    def __init__(self, as_json: str, as_text: str, as_html: str) -> None:
        super().__init__(as_json, as_text, as_html)
        vars(self).update(vars(json.loads(as_json, object_hook=lambda fields: SimpleNamespace(**fields))))

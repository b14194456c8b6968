"""What a report and a comparison share: they can be read as data, as text and as a page."""

from __future__ import annotations

import html
import json
from typing import Any

from . import _arguments


class Rendered:
    def __init__(self, as_json: str, as_text: str, as_html: str) -> None:
        self._json, self._text, self._html = as_json, as_text, as_html

    def to_dict(self) -> dict[str, Any]:
        """What the command prints with `--format json`. Each call gives a new copy."""
        parsed: dict[str, Any] = json.loads(self._json)
        return parsed

    def to_html(self) -> str:
        """One page that needs no network."""
        return self._html

    def save_html(self, path: _arguments.Path) -> None:
        """Writes that page to a file."""
        with open(_arguments.path(path), "w", encoding="utf-8") as file:
            file.write(self._html)

    def __str__(self) -> str:
        """What the command prints."""
        return self._text

    def __repr__(self) -> str:
        return self._text.rstrip()

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and scripts apart from the notebook's.
        style = "width: 100%; height: 720px; border: 0; resize: vertical"
        page = html.escape(self._html)
        return f'<iframe title="lagline" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'

"""Downloads: tables as CSV, and changes as YAML."""

import csv
from collections.abc import Iterable, Sequence
from datetime import datetime

from django.conf import settings
from django.http import HttpResponse
from django.utils.http import content_disposition_header

from topology.text import safe_text


def csv_response(name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> HttpResponse:
    response = _download(f"{name}.csv", "text/csv")
    writer = csv.writer(response)
    writer.writerow(header)
    writer.writerows(map(_cell, row) for row in rows)
    return response


def yaml_response(name: str, text: str) -> HttpResponse:
    response = _download(f"{name}.yaml", "application/yaml")
    response.write(text)
    return response


def _download(name: str, content_type: str) -> HttpResponse:
    response = HttpResponse(content_type=f"{content_type}; charset=utf-8")
    response["Content-Disposition"] = content_disposition_header(True, name) or "attachment"
    return response


def label_headers() -> list[str]:
    """A column for each label of the LABELS setting."""
    return [f"label:{key}" for key in settings.LABELS]


def label_cells(labels: dict[str, str]) -> list[str]:
    return [labels.get(key, "") for key in settings.LABELS]


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    if value is None or isinstance(value, int | float):
        return value
    text = str(value)
    # A spreadsheet would run these as formulas.
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text[:1] in ("\t", "\r")
    return "'" * is_formula + safe_text(text, lines=True)

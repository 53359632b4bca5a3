"""Printable pages, each one HTML file that loads nothing from anywhere."""

from typing import Any

import jinja2

from sepl_core import compare, wording
from sepl_core.settings import Settings
from sepl_core.workspace.runs import Record

TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("sepl_core.reporting"), autoescape=True, trim_blocks=True)


def model_card(record: Record) -> bytes:
    return render(
        "card.html", f"Model card: {record.name}", record, settings=Settings(**record.settings), compare=compare
    )


def render(template: str, title: str, record: Record, **more: Any) -> bytes:
    return TEMPLATES.get_template(template).render(title=title, record=record, wording=wording, **more).encode()

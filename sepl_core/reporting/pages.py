"""Printable pages, each one HTML file that loads nothing from anywhere."""

from typing import Any

import jinja2

from sepl_core import wording
from sepl_core.reporting import grades, tables, verdict
from sepl_core.workspace.records import Record

TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("sepl_core.reporting"), autoescape=True, trim_blocks=True)


def model_card(record: Record) -> bytes:
    return render("card.html", f"Model card: {record.name}", record, tables=tables, grades=grades)


def render(template: str, title: str, record: Record, **more: Any) -> bytes:
    page = TEMPLATES.get_template(template)
    return page.render(title=title, record=record, wording=wording, verdict=verdict, **more).encode()

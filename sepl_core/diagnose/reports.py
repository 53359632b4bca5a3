"""A case report and a model card, each one HTML file that loads nothing from anywhere."""

import base64
from datetime import date
from typing import TYPE_CHECKING, Any

import jinja2
from PIL import Image

from sepl_core import compare, wording
from sepl_core.data.decode import encode
from sepl_core.settings import Settings
from sepl_core.workspace.runs import Record

if TYPE_CHECKING:
    from sepl_core.diagnose.diagnoser import Answer, Diagnoser

TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("sepl_core.diagnose"), autoescape=True, trim_blocks=True)


def case_report(diagnoser: "Diagnoser", answer: "Answer", image: Image.Image, heat_map: Image.Image | None) -> bytes:
    """The pictures are drawn afresh from decoded pixels, so none of the file's metadata comes along."""
    shown = [
        ("The image", image),
        *([(f"Yellow marks what speaks for {diagnoser.names[answer.named]}", heat_map)] if heat_map else []),
    ]
    pictures = [(caption, base64.b64encode(encode(picture, quality=90)).decode()) for caption, picture in shown]
    return _render(
        "case.html",
        "Case report",
        diagnoser.record,
        diagnoser=diagnoser,
        answer=answer,
        pictures=pictures,
        today=date.today(),
    )


def model_card(record: Record) -> bytes:
    return _render(
        "card.html", f"Model card: {record.name}", record, settings=Settings(**record.settings), compare=compare
    )


def _render(template: str, title: str, record: Record, **more: Any) -> bytes:
    return TEMPLATES.get_template(template).render(title=title, record=record, wording=wording, **more).encode()

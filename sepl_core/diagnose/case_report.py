"""One case as a printable page."""

from datetime import date

from PIL import Image

from sepl_core.data.decode import data_url
from sepl_core.diagnose import sentences
from sepl_core.diagnose.diagnoser import Answer, Diagnoser
from sepl_core.reporting.pages import render


def page(
    diagnoser: Diagnoser, answer: Answer, image: Image.Image, heat_map: Image.Image | None, details: str = ""
) -> bytes:
    """The pictures are drawn afresh from decoded pixels, so none of the file's metadata comes along."""
    shown = [
        ("The image", image),
        *([(f"Yellow marks what speaks for {diagnoser.names[answer.named]}", heat_map)] if heat_map else []),
    ]
    pictures = [(caption, data_url(picture)) for caption, picture in shown]
    return render(
        "case.html",
        "Case report",
        diagnoser.record,
        diagnoser=diagnoser,
        answer=answer,
        pictures=pictures,
        details=details,
        today=date.today(),
        sentences=sentences,
    )

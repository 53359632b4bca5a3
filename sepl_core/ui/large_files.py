"""Downloads that are sent from the disk. Each has an address that cannot be guessed, for as long as it is kept."""

import secrets
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakValueDictionary

from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Route

PREFIX = "large-file"


@dataclass
class Offer:
    path: Path
    name: str


_offers = WeakValueDictionary[str, Offer]()


def address(offer: Offer) -> str:
    """Relative to the page. It works until the caller lets go of the offer."""
    token = secrets.token_urlsafe()
    _offers[token] = offer
    return f"{PREFIX}/{token}"


def _send(request: Request) -> Response:
    if offer := _offers.get(request.path_params["token"]):
        return FileResponse(offer.path, filename=offer.name, media_type="application/octet-stream")
    return PlainTextResponse("This download has expired. Ask for it again in SEPL.", 404)


ROUTE = Route(f"/{{base:path}}{PREFIX}/{{token}}", _send)

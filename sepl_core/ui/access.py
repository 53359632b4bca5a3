"""Who may use this server: anyone at this machine, or a signed-in team."""

import fnmatch
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import streamlit as st
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sepl_core.errors import SeplError
from sepl_core.ui import large_files

LOOPBACK = ("127.0.0.1", "localhost", "::1")
NOT_SHARED = (
    "SEPL shows no data to other computers unless sign-in is set up, because studies hold patients' images. "
    "Open it as localhost on the computer where it runs, or see “Sharing a server” in its manual."
)
OWNERS_ONLY = "On this server only its owners can do this. Ask the person who runs it."
PRIVATE_PATHS = ("/media/", "/_stcore/upload_file/", f"{large_files.PREFIX}/")
"""The addresses that carry a study's data. All else travels by the web socket, which `refusal` guards."""


class HostGuard:
    """Streamlit checks the Host header of its web socket only. This checks pages, images and uploads too."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and not _is_allowed_host(Headers(scope=scope).get("host", "")):
            await PlainTextResponse(NOT_SHARED, 403)(scope, receive, send)
        else:
            await self.app(scope, receive, send)


class DataGuard:
    """Streamlit serves an image or a download to anyone who has its address. This asks who they are."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_uncached(message: Message) -> None:
            if message["type"] == "http.response.start":  # or a proxy might hand it to the next visitor
                MutableHeaders(scope=message)["Cache-Control"] = "private, no-store"
            await send(message)

        if scope["type"] != "http" or not any(part in scope["path"] for part in PRIVATE_PATHS):
            await self.app(scope, receive, send)
        elif reason := _refusal_of(_cookie_user(Request(scope)) if is_shared() else {}):
            await PlainTextResponse(reason, 403)(scope, receive, send_uncached)
        else:
            await self.app(scope, receive, send_uncached)


def refusal() -> str | None:
    """Why this visitor may see nothing, if so."""
    return _refusal_of(st.user)


def is_owner() -> bool:
    """Whether this visitor may delete. On a private server anyone may."""
    owners = {name.casefold() for name in _secrets("sepl").get("owners", [])}
    return not refusal() and (not is_shared() or str(st.user.get("email")).casefold() in owners)


def need_owner() -> None:
    if not is_owner():
        raise SeplError(OWNERS_ONLY)


def is_shared() -> bool:
    return bool(_secrets("auth"))


def users() -> list[str]:
    return list(_secrets("sepl").get("allowed_users", [])) if is_shared() else []


def signed_in_name() -> str | None:
    """With the address, since two people can share a name."""
    if not is_shared():
        return None
    name = st.user.get("name")
    email = str(st.user.get("email"))
    return f"{str(name)[:40]} ({email})" if name and name != email else email


def import_roots() -> list[Path] | None:
    """The folders that users may read from. None, on a private server, means any."""
    return [Path(root) for root in _secrets("sepl").get("import_roots", [])] if is_shared() else None


def _is_allowed_host(header: str) -> bool:
    before_port, _, port = header.rpartition(":")
    host = before_port if port.isdigit() else header
    name = host.strip("[]").lower()  # an IPv6 address comes in brackets
    return any(fnmatch.fnmatchcase(name, allowed.lower()) for allowed in st.get_option("server.allowedHosts"))


def _refusal_of(user: Mapping[str, Any]) -> str | None:
    if not is_shared():
        hosts = [st.get_option("server.address"), *st.get_option("server.allowedHosts")]
        return None if all(host in LOOPBACK for host in hosts) else NOT_SHARED
    if not user.get("is_logged_in"):
        return "This server is shared by a team. Sign in to go on."
    allowed = {name.casefold() for name in users()}
    if str(user.get("email")).casefold() not in allowed or str(user.get("email_verified")).lower() == "false":
        return "Your account is not on this server's list of users. Ask the person who runs it."
    return None


def _cookie_user(request: Request) -> dict[str, Any]:
    """`st.user` exists only in a page. These names are Streamlit's own: if they move, nothing is served."""
    from streamlit.web.server.starlette.starlette_auth_routes import _get_cookie_value_from_request
    from streamlit.web.server.starlette.starlette_server_config import USER_COOKIE_NAME

    return json.loads(_get_cookie_value_from_request(request, USER_COOKIE_NAME) or "{}")


def _secrets(section: str) -> Any:
    return st.secrets.get(section, {}) if st.secrets.load_if_toml_exists() else {}

"""Who may use this server: anyone at this machine, or a signed-in team."""

import fnmatch
from pathlib import Path
from typing import Any

import streamlit as st
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

LOOPBACK = ("127.0.0.1", "localhost", "::1")
NOT_SHARED = (
    "SEPL shows no data to other computers unless sign-in is set up, because studies hold patients' images. "
    "Open it as localhost on the computer where it runs, or see “Sharing a server” in its manual."
)


class HostGuard:
    """Streamlit checks the Host header of its web socket only. This checks pages, images and uploads too."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            host = Headers(scope=scope).get("host", "").lower()
            name = host.rpartition(":")[0] if host.rpartition(":")[2].isdigit() else host
            if not any(
                fnmatch.fnmatchcase(name.strip("[]"), allowed.lower())
                for allowed in st.get_option("server.allowedHosts")
            ):
                return await PlainTextResponse(NOT_SHARED, 403)(scope, receive, send)
        await self.app(scope, receive, send)


def refusal() -> str | None:
    """Why this visitor may see nothing, if so."""
    if not is_shared():
        hosts = [st.get_option("server.address"), *st.get_option("server.allowedHosts")]
        return None if all(host in LOOPBACK for host in hosts) else NOT_SHARED
    if not st.user.get("is_logged_in"):
        return "This server is shared by a team. Sign in to go on."
    allowed = {name.casefold() for name in users()}
    if str(st.user.get("email")).casefold() not in allowed or str(st.user.get("email_verified")).lower() == "false":
        return "Your account is not on this server's list of users. Ask the person who runs it."
    return None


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


def _secrets(section: str) -> Any:
    return st.secrets.get(section, {}) if st.secrets.load_if_toml_exists() else {}

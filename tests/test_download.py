import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sepl_core import SeplError
from sepl_core.data import download

BODY = bytes(range(256)) * 4000


@pytest.fixture
def serve(monkeypatch):
    """Answers with each of a list of behaviours in turn, and repeats the last."""
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    script = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            act = script.pop(0) if len(script) > 1 else script[0]
            refused = "python" in self.headers["User-Agent"].lower()
            self.send_response(403 if refused else act if isinstance(act, int) else 200)
            self.send_header("Location", "/elsewhere")
            self.send_header("Content-Length", "0" if isinstance(act, int) else str(len(BODY)))
            self.end_headers()
            self.wfile.write({"whole": BODY, "short": BODY[:5000], "wrong": BODY[::-1]}.get(act, b""))

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

        def offer(*acts):
            script[:] = acts
            return download.Offer(
                "Set",
                "",
                "",
                {"set.zip": (f"http://127.0.0.1:{server.server_port}/set", hashlib.md5(BODY).hexdigest())},
            )

        yield offer
        server.shutdown()


def test_redirects_and_retries_end_in_a_whole_file(serve, tmp_path):
    seen = []
    (path,) = download.download(
        serve(503, 302, "short", 302, "whole"), tmp_path, lambda stage, done, total: seen.append((done, total))
    )
    assert path.read_bytes() == BODY
    assert (len(BODY), len(BODY)) in seen
    assert download.download(serve(403), tmp_path) == [path]


@pytest.mark.parametrize("act", [403, 503, "short", "wrong"])
def test_failure_gives_manual_steps_and_no_half_file(serve, tmp_path, act):
    with pytest.raises(SeplError, match=r"by hand, save http://127\.0\.0\.1"):
        download.download(serve(act), tmp_path / "to")
    assert not list((tmp_path / "to").iterdir())


def test_only_suitable_sets_are_offered():
    assert {"ham10000", "organamnist_224", "dermamnist"} <= set(download.offers())
    assert "effusion" in download.find_offer("chestmnist").findings
    with pytest.raises(SeplError, match="3D"):
        download.find_offer("organmnist3d")

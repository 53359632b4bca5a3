import hashlib
import random
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sepl_core import SeplError
from sepl_core.data import download
from sepl_core.workspace.jobs import Cancelled

CHUNK = download.CHUNK_BYTES
BODY = random.Random(0).randbytes(8 * CHUNK + 100)


class Publisher(BaseHTTPRequestHandler):
    """Answers with each of a list of behaviours in turn, and repeats the last."""

    def do_GET(self):
        script = self.server.script
        act = script.pop(0) if len(script) > 1 else script[0]
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.starts.append(start)
        if "python-requests" in self.headers["User-Agent"]:
            act = 403
        if start >= len(BODY):
            act = 416
        if isinstance(act, int):
            return self.answer(act, 0, {"Location": "/elsewhere"})
        if act in ("no ranges", "short"):
            start = 0
        rest = (BODY[::-1] if act == "wrong" else BODY)[start:]
        self.answer(206 if start else 200, len(rest), {})
        self.wfile.write(rest[: {"short": 5000, "drops": CHUNK}.get(act)])

    def do_HEAD(self):
        """What the hub says of a file that Xet stores."""
        xet = {"X-Xet-Hash": "c" * 64, "X-Xet-Refresh-Route": f"{self.server.url}/token"}
        self.answer(200, len(BODY), {"X-Repo-Commit": "a" * 40, "ETag": "b" * 64, **xet})

    def answer(self, status, length, headers):
        self.send_response(status)
        for name, value in {"Content-Length": length, **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    with ThreadingHTTPServer(("127.0.0.1", 0), Publisher) as server:
        server.url, server.script, server.starts = f"http://127.0.0.1:{server.server_port}", ["whole"], []
        server.handle_error = lambda *_: None  # a cancelled download hangs up
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def serve(server):
    def offer(*acts):
        server.script = list(acts)
        return download.Offer("Set", "", "", {"set.zip": (f"{server.url}/set", hashlib.md5(BODY).hexdigest())})

    return offer


def cancel_at(limit):
    def progress(stage, done, total):
        if done >= limit:
            raise Cancelled

    return progress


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
    assert {path.name for path in (tmp_path / "to").iterdir()} <= ({".set.zip.partial"} if act == "short" else set())


def test_a_line_that_keeps_dropping_fetches_each_byte_once(serve, server, tmp_path):
    (path,) = download.download(serve("drops"), tmp_path)
    assert path.read_bytes() == BODY and list(tmp_path.iterdir()) == [path]
    assert server.starts == list(range(0, len(BODY), CHUNK))


@pytest.mark.parametrize(
    ("before", "cancelled", "after", "starts"),
    [
        ("whole", 2 * CHUNK, "whole", [2 * CHUNK]),
        ("whole", 2 * CHUNK, "no ranges", [2 * CHUNK]),
        ("whole", len(BODY), "whole", [len(BODY)]),
        ("wrong", 2 * CHUNK, "whole", [2 * CHUNK, 0]),
    ],
)
def test_a_cancelled_download_goes_on_where_it_can(serve, server, tmp_path, before, cancelled, after, starts):
    with pytest.raises(Cancelled):
        download.download(serve(before), tmp_path, cancel_at(cancelled))
    assert not (tmp_path / "set.zip").exists()
    (path,) = download.download(serve(after), tmp_path)
    assert path.read_bytes() == BODY and server.starts[1:] == starts


def test_a_second_download_of_one_file_is_turned_away(serve, tmp_path):
    offer = serve("whole")

    def meanwhile(stage, done, total):
        with pytest.raises(SeplError, match="already being downloaded"):
            download.download(offer, tmp_path)

    assert download.download(offer, tmp_path, meanwhile)[0].read_bytes() == BODY


def test_weights_that_xet_stores_report_often_and_can_be_cancelled(server, tmp_path, monkeypatch):
    import huggingface_hub as hub

    from sepl_core.features import weights

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_XET", False)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.file_download.xet_get", lambda **_: pytest.fail("Xet was used"))
    monkeypatch.setattr(hub, "hf_hub_download", partial(hub.hf_hub_download, endpoint=server.url, token=False))
    monkeypatch.setattr(hub.constants, "HF_HUB_ETAG_TIMEOUT", 10**10)
    with pytest.raises(Cancelled):
        weights.hub_file("made.up", cancel_at(CHUNK))
    seen = []
    assert weights.hub_file("made.up", lambda stage, done, total: seen.append(done)).read_bytes() == BODY
    assert len(set(seen)) >= 8 and seen[-1] == len(BODY)


def test_only_suitable_sets_are_offered():
    assert {"ham10000", "organamnist_224", "dermamnist"} <= set(download.offers())
    assert "effusion" in download.find_offer("chestmnist").findings
    with pytest.raises(SeplError, match="3D"):
        download.find_offer("organmnist3d")

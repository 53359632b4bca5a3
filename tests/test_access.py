import http.client
import sys
from urllib.parse import urlparse

import psutil
import pytest
from playwright.sync_api import expect

from benchmarks.harness import free_port, listening, new_page, server
from sepl_core.workspace import decisions
from tests.test_browser import sees


def test_by_default_only_loopback_listens_and_foreign_hosts_are_refused():
    def status(host):
        connection = http.client.HTTPConnection("127.0.0.1", urlparse(url).port)
        connection.request("GET", "/", headers={"Host": host})
        return connection.getresponse().status

    with server() as (url, process):
        assert [status(host) for host in ("localhost:1", "127.0.0.1", "clinic.test", "localhost.clinic.test:80")] == [
            200,
            200,
            403,
            403,
        ]
        assert {c.laddr.ip for c in psutil.Process(process.pid).net_connections() if c.status == "LISTEN"} == {
            "127.0.0.1"
        }


@pytest.mark.skipif(sys.platform != "linux", reason="needs a second loopback address")
def test_another_address_without_sign_in_shows_no_data(browser, study):
    port = free_port()
    with server("--server.address=127.0.0.2", "--server.allowedHosts=127.0.0.2", port=port, address="127.0.0.2"):
        page = new_page(browser, f"http://127.0.0.2:{port}/data")
        sees(page, "unless sign-in is set up")
        assert "demo" not in page.inner_text("body")


def test_a_team_signs_in(browser, study, demo_table, tmp_path):
    port = free_port()
    provider = free_port()
    (tmp_path / ".streamlit").mkdir()
    (tmp_path / ".streamlit" / "secrets.toml").write_text(f"""
        [auth]
        redirect_uri = "http://localhost:{port}/oauth2callback"
        cookie_secret = "only for this test, and long enough"
        client_id = "sepl"
        client_secret = "secret"
        server_metadata_url = "http://127.0.0.1:{provider}/.well-known/openid-configuration"
        [sepl]
        allowed_users = ["Reader@clinic.test", "lead@clinic.test"]
        owners = ["Lead@clinic.test"]
        import_roots = ["{tmp_path}"]
    """)

    def signed_in(email):
        page = new_page(browser, "about:blank")
        page.route(
            lambda address: urlparse(address).hostname not in ("localhost", "127.0.0.1"), lambda route: route.abort()
        )
        page.goto(f"{url}/review")
        sees(page, "Sign in to go on")
        assert "demo" not in page.inner_text("body")
        page.get_by_role("button", name="Sign in").click()
        page.locator("input[name=sub]").first.fill(email)
        page.get_by_role("button", name="Authorize").first.click()
        return page

    with (
        listening([sys.executable, "-m", "oidc_provider_mock", "--port", str(provider)], provider),
        server(port=port, cwd=tmp_path) as (url, _),
    ):
        stranger = signed_in("stranger@clinic.test")
        sees(stranger, "not on this server's list")
        page = signed_in("reader@clinic.test")
        sees(page, "Sign out")
        page.goto(f"{url}/review?reviewer=Impostor")
        sees(page, "Keep the label")
        page.keyboard.press("k")
        sees(page, "kept as")
        page.goto(f"{url}/data?task=new&source=From+a+path")
        page.get_by_role("textbox", name="Folder, zip").fill(str(demo_table))
        page.keyboard.press("Enter")
        expect(page.get_by_text("outside the folders that this server may read")).to_be_visible()

        page.goto(f"{url}/data?view=Manage")
        expect(page.get_by_role("button", name="Delete").first).to_be_disabled()
        with page.expect_download() as export:
            page.get_by_role("button", name="Log (CSV)").click()
        page.get_by_role("button", name="Back up").click()
        backup = page.get_by_role("link", name="Download").get_attribute("href")
        visitors = [page, stranger, new_page(browser, "about:blank")]
        for address in (export.value.url, f"{url}/{backup}"):
            assert [visitor.request.get(address).status for visitor in visitors] == [200, 403, 403]
        owner = signed_in("lead@clinic.test")
        sees(owner, "Sign out")
        owner.goto(url)
        owner.get_by_role("button", name="Delete").last.click()
        owner.get_by_role("button", name="Delete run").click()
        sees(owner, "by lead")
    assert decisions.read(study)["reviewer"].tolist() == ["reader@clinic.test"]

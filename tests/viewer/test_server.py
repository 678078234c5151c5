import asyncio
import os
import signal
import subprocess
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from shellkeep import viewer
from shellkeep.errors import ShellkeepError
from tests.viewer.sample import run


async def ask(url, method="GET", body=None, **headers):
    def request():
        parts = urlsplit(url)
        connection = HTTPConnection(parts.netloc, timeout=10)
        connection.request(method, parts.path, body, headers)
        response = connection.getresponse()
        response.body = response.read()
        connection.close()
        return response

    return await asyncio.to_thread(request)


async def test_the_page_comes_with_a_strict_policy(running):
    response = await ask(running.url)
    assert running.url.startswith("http://127.0.0.1:")
    assert (response.status, b"<title>Shellkeep" in response.body) == (200, True)
    assert response.headers["Content-Security-Policy"].startswith("default-src 'none'")
    assert "unsafe" not in response.headers["Content-Security-Policy"]
    assert response.headers["Referrer-Policy"] == "no-referrer"


@pytest.mark.parametrize("name", ["", "events", "main.js"])
async def test_nothing_is_served_without_the_token(running, name):
    root, token, _ = running.url.rsplit("/", 2)
    for wrong in ("", "/", token[:-1] + "/", token + "x/", "%ff%00/"):
        assert (await ask(f"{root}/{wrong}{name}")).status == 403


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "127.0.0.1.rebound.example"},
        {"Host": ""},
        {"Origin": "https://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
async def test_other_hosts_and_origins_are_refused(running, headers):
    assert (await ask(running.url + "events", **headers)).status == 403


async def test_a_forwarded_port_and_a_missing_slash_still_work(running):
    assert (await ask(running.url, Host="localhost:9", Origin="http://localhost:9")).status == 200
    assert (await ask(running.url[:-1])).headers["Location"] == urlsplit(running.url).path


async def test_only_get_and_head_are_answered(running):
    for method in ("POST", "PUT", "DELETE", "PATCH", "OPTIONS", "TRACE"):
        assert (await ask(running.url, method)).status == 405
    for name in ("", "events"):
        assert (await ask(running.url + name, "HEAD")).status == 200


async def test_only_the_pages_own_files_are_served(running):
    for name in ("../app.py", "..%2fapp.py", "/index.html", "nothing"):
        assert (await ask(running.url + name)).status == 404


async def test_a_port_in_use_is_explained(running, log):
    with pytest.raises(ShellkeepError, match=r"already in use.*another port"):
        await viewer.start(log.folder, urlsplit(running.url).port)


async def test_a_token_outlives_a_restart_only_on_a_chosen_port_and_for_a_week(running, log):
    async def status_after_restart(url):
        successor = await viewer.start(log.folder, urlsplit(url).port)
        try:
            return (await ask(url)).status, successor.url
        finally:
            await successor.close()

    await running.close()
    status, url = await status_after_restart(running.url)
    assert status == 403
    assert (await status_after_restart(url))[0] == 200
    for path in (log.folder / "viewers").iterdir():
        assert url.split("/")[-2] not in path.name + path.read_text()
        os.utime(path, (0, 0))
    assert (await status_after_restart(url))[0] == 403


async def test_it_is_a_quiet_guest_and_closes_though_a_page_has_stopped_reading(log, capfd, caplog):
    for _ in range(400):
        run(log, "cat big", stdout="x" * 30_000)
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    running = await viewer.start(log.folder, 0)
    url = urlsplit(running.url)
    reader, writer = await asyncio.open_connection(url.hostname, url.port)
    writer.write(f"GET {url.path}events HTTP/1.1\r\nHost: {url.netloc}\r\n\r\n".encode())
    await reader.readuntil(b"cat big")
    await asyncio.sleep(0.2)
    assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)] == handlers
    await running.close()
    writer.close()
    assert (*capfd.readouterr(), caplog.text) == ("", "", "")


def test_the_web_libraries_load_only_when_a_viewer_starts():
    code = "import sys, shellkeep.viewer; sys.exit('uvicorn' in sys.modules or 'starlette' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

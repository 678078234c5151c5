"""Who may act through the control page, and on what."""

import asyncio
import json
import re
from urllib.parse import urlsplit

import pytest

from shellkeep import viewer
from shellkeep.requests.listeners import anyone_listens
from tests.support.agent import eventually
from tests.support.person import on_a_terminal
from tests.viewer.test_server import ask


async def post(url, action, values, **changes):
    headers = {"Origin": f"http://{urlsplit(url).netloc}", "Content-Type": "application/json"} | changes
    body = values if isinstance(values, bytes) else json.dumps(values)
    return await ask(url + action, "POST", body, **{name: value for name, value in headers.items() if value})


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": None},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
        {"Content-Type": "text/plain"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
async def test_an_action_must_come_from_the_page(person, watch, headers):
    url = await watch(control=True)
    assert (await post(url, "pause", {"host": "*"}, **headers)).status == 403
    assert (await ask(url + "pause")).status == 404
    assert person.desk.paused() == []
    assert (await post(url, "pause", {"host": "*"})).status == 200
    assert person.desk.paused() == ["*"]


async def test_the_page_cannot_be_framed(watch):
    headers = (await ask(await watch(control=True))).headers
    assert (headers["X-Frame-Options"], "frame-ancestors 'none'" in headers["Content-Security-Policy"]) == (
        "DENY",
        True,
    )


async def test_a_read_only_token_never_acts_even_once_its_port_is_the_control_pages(person, watch):
    folder, port = person.settings.state_dir / "audit", 0
    for _ in range(2):  # on a chosen port, its token would outlive a restart
        plain = await viewer.start(folder, port, person.settings)
        port = urlsplit(plain.url).port
        assert (await post(plain.url, "pause", {"host": "*"})).status == 405
        await plain.close()
    stored = sorted((folder / "viewers").iterdir())
    control = await viewer.start(folder, port, person.settings, control=True)
    assert (await post(plain.url, "pause", {"host": "*"})).status == 403
    await control.close()
    assert (person.desk.paused(), sorted((folder / "viewers").iterdir())) == ([], stored)


@pytest.mark.parametrize(
    ("action", "body", "complaint"),
    [
        ("close", {}, "one of"),
        ("pause", [], "JSON object"),
        ("pause", b"[" * 100_000, "JSON object"),
        ("pause", b" " * (2 << 20), "too long"),
        ("pause", {"host": 1}, "host"),
        ("pause", {"host": "*", "self": 1}, "self"),
        ("approve", {"id": "a"}, "seal"),
        ("approve", {"id": "a", "seal": None}, "seal"),
        ("end_call", {"server": "../x", "call": 1}, "names no call"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_action_is_explained(watch, action, body, complaint):
    response = await post(await watch(control=True), action, body)
    assert (response.status in (409, 413), complaint in response.body.decode()) == (True, True)


async def test_an_answer_holds_only_for_the_text_that_was_shown(person, watch):
    url = await watch(control=True)
    (person.work / "junk").mkdir()
    async with person.engine() as keep:
        shown = person.desk.get((await keep.server_run(f"rm -r {person.work}/junk")).request_id)
        (person.work / "junk/precious").touch()
        assert (await keep.server_run(f"rm -r {person.work}/junk")).request_id == shown.id
        response = await post(url, "approve", {"id": shown.id, "seal": shown.seal})
        assert (response.status, b"has changed" in response.body) == (409, True)
        assert (await keep.server_run(f"rm -r {person.work}/junk")).status == "needs_confirmation"


async def test_two_answers_at_once_run_the_call_once(person, watch):
    urls, tally = [await watch(control=True) for _ in range(2)], person.work / "tally"
    async with person.agent() as agent:
        with person.desk.listening():
            asking = asyncio.create_task(agent.call("server_run", command=f"echo ran >> {tally}"))
            ticket = await person.request()
            answers = await asyncio.gather(
                *(post(url, "approve", {"id": ticket.id, "seal": ticket.seal}) for url in urls)
            )
            await asking
        assert (await agent.call("server_run", command=f"echo ran >> {tally}"))["status"] == "needs_confirmation"
    assert (sorted(answer.status for answer in answers), tally.read_text()) == ([200, 409], "ran\n")


async def test_calls_wait_only_while_a_control_page_is_open(person, watch):
    for control in (False, True):
        url = urlsplit(await watch(control))
        reader, writer = await asyncio.open_connection(url.hostname, url.port)
        writer.write(f"GET {url.path}events HTTP/1.1\r\nHost: {url.netloc}\r\n\r\n".encode())
        await reader.readuntil(b"alive")
        assert anyone_listens(person.settings.state_dir) == control
        writer.close()
        await eventually(lambda: not anyone_listens(person.settings.state_dir))


def test_it_needs_a_persons_terminal(person):
    done = person.run("watch", "--control")
    assert (done.returncode != 0, done.stdout, "terminal" in done.stderr) == (True, "", True)


async def test_its_token_goes_to_the_terminal_alone(person):
    with on_a_terminal(person.env, "watch", "--control") as (process, screen):
        url = screen.readline().decode().strip()
        assert (await post(url, "pause", {"host": "local"})).status == 200
        process.terminate()
        redirected = process.communicate()[0]
    token = re.fullmatch(r"http://127\.0\.0\.1:\d+/([\w-]{32})/", url)[1].encode()
    stored = [bytes(path) + (path.read_bytes() if path.is_file() else b"") for path in person.folder.rglob("*")]
    assert (process.returncode, [text for text in (redirected, *stored) if token in text]) == (0, [])

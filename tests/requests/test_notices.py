import asyncio
import html
import json
import re
import subprocess
import tomllib
from pathlib import Path

import pytest
from jeepney import HeaderFields, MessageType, message_bus, new_method_return
from jeepney.io.blocking import open_dbus_connection

from tests.support.agent import eventually, long_sleep, made_up_secret, running
from tests.support.fixtures import need

ASKS = "needs_confirmation"
AWKWARD = "rm -- '$(touch ran)' \"<b>é</b>\""


def example(program):
    page = Path(__file__).parents[2].joinpath("docs", "approvals.md").read_text()
    (block,) = [block for block in re.findall(r"```toml\n(.*?)```", page, re.DOTALL) if program in block]
    return tomllib.loads(block)["notify_command"]


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


async def test_each_new_request_is_told_once_and_masked(person, tmp_path):
    person.configure(notify_command=f"cat >> {tmp_path}/told")
    secret = made_up_secret()
    async with person.engine() as keep:
        await keep.server_run("ls")
        (id,) = {(await keep.server_run(f"API_TOKEN={secret} ./deploy")).request_id for _ in range(2)}
        await eventually(lambda: lines(tmp_path / "told"))
    (told,) = map(json.loads, lines(tmp_path / "told"))
    assert (told["id"], told["host"], told["risk"], "age_secs" in told) == (id, "local", "change", True)
    assert ("./deploy" in told["command"], secret in str(told)) == (True, False)


async def test_one_that_hangs_holds_up_nothing_and_ends_with_the_server(person):
    person.configure(notify_command=f"{(sleep := long_sleep())} | cat")
    async with person.engine() as keep:
        assert (await keep.server_run("touch a")).status == ASKS
        await eventually(lambda: running(sleep))
        assert (await keep.server_run("touch a", confirm=True)).exit_code == 0
    await eventually(lambda: not running(sleep))


@pytest.mark.parametrize(("command", "message"), [("nonesuch", "exited with 127"), ("sleep 600; :", "out of time")])
async def test_a_failure_is_logged_and_fails_no_call(person, monkeypatch, command, message):
    monkeypatch.setattr("shellkeep.requests.notifier.LIMIT_SECS", 0.3 if "sleep" in command else 30)
    person.configure(notify_command=command)
    async with person.engine() as keep:
        assert (await keep.server_run("touch a")).status == ASKS
        await eventually(lambda: person.events("notify_failed"))
    assert message in person.events("notify_failed")[0]["message"]


async def test_a_notice_outlives_a_short_process(person, tmp_path):
    person.configure(notify_command=f"until [ -e {tmp_path}/go ]; do sleep 0.05; done; cat > {tmp_path}/told")
    assert person.run("run", "rm a").returncode == 125
    (tmp_path / "go").touch()
    await eventually(lambda: lines(tmp_path / "told"))


async def test_the_manuals_webhook(person):
    need("jq", "jq"), need("curl", "curl")
    posted = asyncio.get_running_loop().create_future()

    async def receive(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        posted.set_result(await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1])))
        writer.write(b"HTTP/1.1 204 No Content\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(receive, "127.0.0.1", 0) as server:
        person.configure(notify_command=example("curl"))
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/"
        async with person.engine(environ=person.env | {"WEBHOOK_URL": url}) as keep:
            id = (await keep.server_run(AWKWARD)).request_id
            text = json.loads(await asyncio.wait_for(posted, 60))["text"]
    assert (id in text, AWKWARD in text, (person.work / "ran").exists()) == (True, True, False)


def take_notice(desktop):
    """Plays the desktop's notice service until it is given one, and returns that one's title and body."""
    replies = {
        "GetServerInformation": ("ssss", ("test", "test", "1", "1.2")),
        "GetCapabilities": ("as", (["body"],)),
        "Notify": ("u", (1,)),
    }
    while True:
        message = desktop.receive(timeout=60)
        if message.header.message_type is MessageType.method_call:
            method = message.header.fields[HeaderFields.member]
            desktop.send(new_method_return(message, *replies[method]))
            if method == "Notify":
                return message.body[3:5]


async def test_the_manuals_desktop_notice(person, tmp_path):
    """The real notify-send, on a bus of its own."""
    need("jq", "jq"), need("notify-send", "libnotify-bin")
    address = f"unix:path={tmp_path}/bus"
    program = [need("dbus-daemon", "dbus-daemon"), "--session", "--nofork", "--print-address", f"--address={address}"]
    bus = person.enter_context(subprocess.Popen(program, env=person.env, stdout=subprocess.PIPE))
    person.callback(bus.kill)
    bus.stdout.readline()
    desktop = person.enter_context(open_dbus_connection(address))
    desktop.send_and_get_reply(message_bus.RequestName("org.freedesktop.Notifications"))
    person.configure(notify_command=example("notify-send"))
    async with person.engine(environ=person.env | {"DBUS_SESSION_BUS_ADDRESS": address}) as keep:
        id = (await keep.server_run(AWKWARD)).request_id
        title, body = await asyncio.to_thread(take_notice, desktop)
    assert (title, html.unescape(body), "<b>" in body) == ("Shellkeep", f"{id} on local: {AWKWARD}", False)
    assert not (person.work / "ran").exists()

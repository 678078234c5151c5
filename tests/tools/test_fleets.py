"""File tools and Docker on groups of hosts, and rolling changes."""

import asyncio

import pytest

from shellkeep import ShellkeepError
from shellkeep.requests.controls import Controls
from shellkeep.requests.desk import Desk
from tests.support.agent import audit_events, confirmed, eventually, made_up_secret

NAMES = ["web1", "web2", "web3", "web4"]
CONF = "name = shop\nport = 80\nworkers = 2\n"


@pytest.fixture
def fleet(sshd, tmp_path):
    """Each host's stacks folder, by name."""
    folders = {name: tmp_path.resolve() / name for name in NAMES}
    for folder in folders.values():
        folder.mkdir()
        (folder / "app.conf").write_text(CONF)
    return folders


@pytest.fixture
def open_fleet(open_engine, sshd, fleet):
    login = {"ssh": sshd.address, "key_path": str(sshd.key_path), "groups": ["web"]}
    hosts = {name: login | {"stacks": str(folder)} for name, folder in fleet.items()}
    return lambda **config: open_engine(hosts=hosts, **config)


def statuses(result):
    return [each.status for each in result.hosts]


async def test_reading_tells_the_usual_file_once_and_how_the_others_differ(open_fleet, fleet):
    keep = await open_fleet()
    same = await keep.server_file_read("app.conf", "@web")
    assert (same.result.count("port = 80"), "is the same on web1, web2, web3, web4" in same.note) == (1, True)
    (fleet["web1"] / "app.conf").write_text(CONF.replace("80", "81"))
    (fleet["web4"] / "app.conf").unlink()
    result = await keep.server_file_read("app.conf", "@web")
    assert "== web2, web3 (done) ==\n1\tname = shop" in result.result
    assert "Differs from web2:" in result.result
    assert "-port = 80\n+port = 81" in result.result
    assert (statuses(result), "2 versions: web2, web3; web1" in result.note) == (["done"] * 3 + ["failed"], True)


@pytest.mark.parametrize(
    ("usual", "other", "told"),
    [
        ("x\n" * 9000, "x\n" * 8999 + "y\n", "-x\n+y"),
        ("a\nb\n", "a\r\nb\r\n", "CRLF"),
        ("x\n" * 600_000, "x\n" * 599_999 + "y\n", "over 1 MB"),
        ("\0a", "\0b", "binary"),
    ],
    ids=["past the page", "line ends", "large", "binary"],
)
async def test_a_difference_that_the_page_does_not_show_is_found(open_fleet, fleet, usual, other, told):
    for name, text in {"web1": usual, "web2": other}.items():
        (fleet[name] / "f").write_bytes(text.encode())
    assert told in (await (await open_fleet()).server_file_read("f", "web1,web2")).text()


async def test_secrets_that_differ_are_a_difference_and_stay_masked(open_fleet, fleet):
    shared, own = made_up_secret(), [made_up_secret(), made_up_secret()]
    for name, secret in zip(NAMES, own, strict=False):
        (fleet[name] / "f").write_text(f"api_key = {shared}\n" + "#\n" * 9 + f"password = {secret}\n")
    told = (await (await open_fleet()).server_file_read("f", "web1,web2")).text()
    assert ("+password" in told, "+api_key" in told) == (True, False)
    assert not any(secret in told for secret in (shared, *own))


async def test_an_edit_has_one_preview_with_each_hosts_diff(open_fleet, fleet):
    (fleet["web2"] / "app.conf").write_text("# second\n" + CONF)
    (fleet["web3"] / "app.conf").write_text("nothing to match\n")
    keep = await open_fleet()
    edit = {"path": "app.conf", "old_string": "port = 80", "new_string": "port = 8080", "host": "@web"}
    preview = (await keep.server_file_edit(**edit)).preview
    assert ("# second" in preview, "web3: failed" in preview) == (True, True)
    assert (fleet["web1"] / "app.conf").read_text() == CONF
    result = await keep.server_file_edit(**edit, confirm=True)
    assert statuses(result) == ["done", "done", "failed", "done"]
    assert [name for name in NAMES if "8080" in (fleet[name] / "app.conf").read_text()] == ["web1", "web2", "web4"]
    await confirmed(keep.server_file_write, "app.conf", from_backup=result.hosts[0].backup_id, host="web1")
    assert (fleet["web1"] / "app.conf").read_text() == CONF


async def test_a_yes_does_not_cover_a_file_that_changed_since_its_preview(open_fleet, fleet):
    keep = await open_fleet()
    await keep.server_file_write("app.conf", "new\n", host="@web")
    (fleet["web4"] / "app.conf").write_text("a person's work\n")
    again = await keep.server_file_write("app.conf", "new\n", host="@web", confirm=True)
    assert (again.status, "-a person's work" in again.preview) == ("needs_confirmation", True)
    assert (fleet["web1"] / "app.conf").read_text() == CONF


async def test_what_fails_on_every_host_is_an_error(open_fleet):
    with pytest.raises(ShellkeepError, match="does not exist"):
        await (await open_fleet()).server_file_read("missing", "@web")


async def test_docker_on_a_group_folds_equal_answers(open_fleet, busybox_container):
    keep = await open_fleet(docker=busybox_container.engine.program)
    result = await keep.docker_cli(f"inspect -f {{{{.State.Status}}}} {busybox_container.name}", "@web")
    assert result.result == "== web1, web2, web3, web4 (exit 0) ==\nrunning\n"


@pytest.mark.parametrize(
    ("batch", "expected"),
    [(1, ["done", "failed", "untouched", "untouched"]), (3, ["done", "failed", "done", "untouched"])],
)
async def test_a_rolling_command_stops_at_the_first_batch_with_a_failure(open_fleet, fleet, batch, expected):
    (fleet["web2"] / "app.conf").unlink()
    keep = await open_fleet()
    assert f"{batch} at a time" in (await keep.server_run("touch ran; cat app.conf", "@web", batch=batch)).preview
    result = await keep.server_run("touch ran; cat app.conf", "@web", batch=batch, confirm=True)
    assert (statuses(result), result.exit_code) == (expected, 1)
    assert [(fleet[name] / "ran").exists() for name in NAMES] == [each != "untouched" for each in expected]
    assert "Failed: web2." in result.note


async def test_a_rolling_edit_stops_where_its_check_fails(open_fleet, fleet):
    (fleet["web1"] / "ok").touch()
    keep = await open_fleet(ask="never")
    result = await keep.server_file_edit("app.conf", "80", "81", host="@web", validate="test -e ok", batch=1)
    assert statuses(result) == ["done", "failed", "untouched", "untouched"]
    assert [(fleet[name] / "app.conf").read_text() == CONF for name in NAMES] == [False, True, True, True]


WAITS = "touch began; until test -e go; do sleep 0.02; done"


async def test_a_long_rollout_goes_on_as_a_job_and_in_order(open_fleet, fleet):
    keep = await open_fleet(ask="never", reply_within=0.5)
    going = await keep.server_run(WAITS, "@web", batch=2)
    assert (going.status, statuses(going)) == ("running", ["running", "running", "untouched", "untouched"])
    (fleet["web1"] / "go").touch()
    while "web1: done" not in (await keep.server_job(going.job_id, "wait", wait_for="web1: done", offset=0)).result:
        pass
    assert not (fleet["web3"] / "began").exists()
    for name in NAMES:
        (fleet[name] / "go").touch()
    while (end := await keep.server_job(going.job_id, "wait", offset=0)).status == "running":
        pass
    assert (end.exit_code, "Done: web1, web2, web3, web4." in end.result) == (0, True)


async def test_a_stopped_rollout_starts_no_more(open_fleet, fleet):
    keep = await open_fleet(ask="never", reply_within=0.5)
    going = await keep.server_run(WAITS, "@web", batch=1)
    await eventually((fleet["web1"] / "began").exists)
    end = await keep.server_job(going.job_id, "stop")
    assert "Failed: web1. Untouched: web2, web3, web4." in end.result
    assert not (fleet["web2"] / "began").exists()


async def test_a_rollout_cannot_outlive_the_server(open_fleet):
    with pytest.raises(ShellkeepError, match="leave background out"):
        await (await open_fleet()).server_run("true", "@web", batch=1, background=True)


@pytest.mark.parametrize("order", ["pause", "revoke"])
@pytest.mark.parametrize("batch", [None, 1], ids=["queued", "rolling"])
async def test_a_persons_order_stops_the_hosts_that_still_wait(open_fleet, fleet, order, batch):
    keep = await open_fleet(max_parallel_hosts=1)
    with Desk(keep.settings, "page") as desk:
        desk.grant("@web", 600, risk="destructive")
        calling = asyncio.ensure_future(keep.server_run(WAITS, "web1,web2", batch=batch))
        await eventually(lambda: any((folder / "began").exists() for folder in fleet.values()))
        desk.pause() if order == "pause" else desk.revoke("all")
    for folder in fleet.values():
        (folder / "go").touch()
    assert sorted(statuses(await calling)) == ["done", "failed"]
    assert sum((folder / "began").exists() for folder in fleet.values()) == 1


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("server_run", {"command": "rm app.conf"}), ("server_file_write", {"path": "app.conf", "content": "new"})],
)
@pytest.mark.parametrize(("declined", "again"), [("web2", "@web"), ("web1,web2", "web2,web1")])
async def test_a_no_holds_in_a_group_and_in_any_order(open_fleet, fleet, tool, arguments, declined, again):
    keep = await open_fleet()
    send = getattr(keep, tool)
    with Desk(keep.settings, "page") as desk:
        desk.decline((await send(host=declined, **arguments)).request_id, "not there")
    with pytest.raises(ShellkeepError, match=r"declined.*not there"):
        await send(host=again, **arguments)
    assert (await send(host="web1,web3", **arguments)).status == "needs_confirmation"


@pytest.mark.parametrize("way", ["asked", "denied", "sourced", "no container"])
async def test_a_value_that_one_host_knows_is_masked_in_the_record_of_the_whole_call(open_fleet, fleet, state, way):
    secret = made_up_secret()
    (fleet["web2"] / ".env").write_text(f"DB_PASSWORD={secret}\n")
    keep = await open_fleet(deny=["ln"], docker="false")
    if way == "sourced":
        await keep.server_run(f". ./.env; echo {secret} >f", "@web")
    else:
        await keep.server_env(".env", host="web2")
    if way == "asked":
        await confirmed(keep.server_run, f"echo {secret} >f", "@web", batch=1)
    elif way == "denied":
        with pytest.raises(ShellkeepError, match="deny rule"):
            await keep.server_run(f"ln {secret} f", "@web")
    elif way == "no container":
        with pytest.raises(ShellkeepError):
            await keep.docker_exec(container="gone", command=f"echo {secret}", host="web2")
    stored = repr([audit_events(state), [path.read_text() for path in state.glob("approvals/*.*.*.*")]])
    assert (secret in stored, "[REDACTED:" in stored) == (False, True)


async def test_a_host_that_waits_for_its_turn_is_stopped_without_waiting_for_the_others(open_fleet, fleet, state):
    keep = await open_fleet(ask="never", max_parallel_hosts=1)
    calling = asyncio.ensure_future(keep.server_run(WAITS, "web1,web2"))

    def of_second(name):
        events = audit_events(state)
        calls = {event["call"] for event in events if event.get("host") == "web2"}
        return [event for event in events if event["event"] == name and event["call"] in calls]

    await eventually(lambda: (fleet["web1"] / "began").exists() and of_second("started"))
    (queued,) = of_second("started")
    Controls(state).order_end(queued["server"], queued["call"])
    await eventually(lambda: of_second("failed"), "it still waits for its turn")
    (fleet["web1"] / "go").touch()
    result = await calling
    assert (statuses(result), "nothing ran" in result.hosts[1].error) == (["done", "failed"], True)
    assert not (fleet["web2"] / "began").exists()

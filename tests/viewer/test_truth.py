"""The read-only page beside a real agent: it says what happened, and what the agent got."""

import asyncio
import tarfile
from pathlib import Path

import pytest
from playwright.async_api import expect

from shellkeep import ShellkeepError
from tests.support.agent import long_sleep
from tests.support.services import free_port
from tests.viewer.browser import card, row, visit


def outcome(page, text):
    return card(page, text).locator(".outcome")


async def test_one_card_follows_a_request(tab, person, watch):
    page = await visit(tab, await watch())
    (person.work / "junk").mkdir()
    async with person.agent() as agent:
        ids = {}
        for name in ("junk", "junk", "declined", "confirmed", "forgotten"):
            ids[name] = (await agent.call("server_run", command=f"rm -rf {person.work}/{name}"))["request_id"]
        await expect(page.locator(".outcome")).to_have_text(["waiting"] * 4)
        await expect(page).to_have_title("(4) Shellkeep")
        await expect(page.locator("#waiting")).to_have_text("4 waiting")
        await expect(page.get_by_role("button", name="Approve")).to_have_count(0)

        person.desk.approve(ids["junk"])
        person.desk.decline(ids["declined"], "it is in use")
        await expect(outcome(page, "/junk")).to_have_text("approved, not run yet")
        await agent.call("server_run", command=f"rm -rf {person.work}/junk")
        await agent.error("server_run", command=f"rm -rf {person.work}/declined")
        await agent.call("server_run", command=f"rm -rf {person.work}/confirmed", confirm=True)
        await expect(page.locator(".outcome")).to_have_text(["waiting", "exit 0", "declined", "exit 0"])
        await expect(card(page, "/junk").locator(".approved")).to_contain_text("on the control page")
        await expect(card(page, "/declined").locator(".refused")).to_contain_text("it is in use")
        await expect(card(page, "/confirmed")).to_contain_text("not by a person")
        await expect(card(page, "/confirmed").locator(".approved")).to_have_count(0)
        await expect(card(page, "/junk").locator(".via")).to_contain_text("server_run · mcp")
    await expect(outcome(page, "/forgotten")).to_have_text("expired, not run")
    await expect(page).to_have_title("Shellkeep")


async def test_a_terminals_program_has_its_real_state(tab, person, watch):
    page = await visit(tab, await watch())
    async with person.engine() as keep:
        session = (await keep.session_create("local")).session_id
        await keep.session_terminal(session, "echo up; until test -e go; do sleep .1; done; exit 9", wait_for="up")
        await expect(outcome(page, "until test")).to_have_text("program running")
        (person.work / "go").touch()
        await expect(outcome(page, "until test")).to_have_text("exit 9")
        await keep.session_terminal(session, "cat -u")
        await keep.session_terminal(session, close=True)
        await expect(outcome(page, "cat -u")).to_have_text("stopped")


async def test_a_group_that_fails_everywhere_has_failed(tab, person, watch):
    person.configure(
        hosts={"local": {"groups": ["all"]}, "down": {"ssh": f"127.0.0.1:{free_port()}", "groups": ["all"]}}
    )
    page = await visit(tab, await watch())
    async with person.engine() as keep:
        person.desk.approve((await keep.server_run("rm missing", host="@all")).request_id)
        await keep.server_run("rm missing", host="@all")
    await expect(page.locator("article.bad")).to_have_count(3)
    await expect(page.locator(".outcome").first).to_have_text("failed on every host")
    await row(page, "local").click()
    await expect(page.locator(".outcome")).to_have_text(["exit 1"])
    await expect(page.locator(".approved")).to_contain_text("Approved by")


async def test_a_rolling_change_has_not_failed_on_the_hosts_that_it_left_untouched(tab, person, watch):
    person.configure(hosts={"down": {"ssh": f"127.0.0.1:{free_port()}"}})
    page = await visit(tab, await watch())
    async with person.engine() as keep:
        done = await keep.server_run("false", host="local,down", batch=1)
    assert [each.status for each in done.hosts] == ["failed", "untouched"]
    await expect(page.locator(".outcome").first).to_have_text("failed on 1 host")


async def test_tools_show_what_the_agent_got_and_diffs_are_read_rightly(tab, person, watch):
    page, sql = await visit(tab, await watch()), person.work / "schema.sql"
    sql.write_text("-- note\nselect 1;\n")
    async with person.engine() as keep:
        session = (await keep.session_create("local", workspace=str(person.work))).session_id
        await keep.session_checkpoint(session, "before the edit")
        await keep.server_file_edit(str(sql), "-- note\n", "++ new\n")
        preview = card(page, "schema.sql").locator(".preview")
        await expect(preview.locator(".removed, .added")).to_have_text(["--- note", "+++ new"])
        await expect(preview).not_to_contain_text("Risk:")
        await expect(preview.locator("div").last).to_contain_text("Why:")
        await keep.server_file_edit(str(sql), "-- note\n", "++ new\n", confirm=True)
        await keep.session_diff(session)
        await keep.session_checkpoints(session)
        await keep.server_job()
    await expect(card(page, "No jobs.")).to_be_visible()
    await expect(card(page, "list checkpoints")).to_contain_text("before the edit")
    await expect(page.locator(".removed")).to_have_text(["--- note"] * 2)
    await expect(page.locator(".outcome")).to_have_text(["done"] * 6)
    await expect(page.locator(".command:not(.tool)")).to_have_count(0)


async def test_a_commands_change_has_its_diff_and_says_what_undo_would_do(tab, person, watch):
    person.configure(ask="never")
    for name in ("a.conf", "b.conf"):
        (person.work / name).write_text("port = 80\n")
    async with person.engine() as keep:
        await keep.execute_command("sed -i s/80/8080/ a.conf b.conf")
    (person.work / "b.conf").write_text("port = 9\n")
    page, logged = await visit(tab, await watch()), len(person.events("call"))
    await expect(page.locator(".added")).to_have_text(["+port = 8080"] * 2)
    await page.keyboard.press("c")
    await page.reload()
    await expect(page.locator("#scope")).to_contain_text("Changes1 change")
    await expect(page.locator(".changed div")).to_contain_text(["a.conf", "b.conf"])
    await expect(page.locator(".removed")).to_have_text(["-port = 80"] * 2)
    await expect(page.locator(".undo div")).to_contain_text([f"leave alone {person.work}/b.conf", "revert"])
    await expect(page.get_by_role("button", name="Undo")).to_have_count(0)
    assert len(person.events("call")) == logged


async def test_a_job_has_its_output_and_end_in_one_place_though_its_server_is_gone(tab, person, watch):
    command = f"seq 10; until test -e {person.work}/go; do sleep .1; done; seq 11 25; exit 4"
    person.configure(ask="never")
    async with person.engine() as keep:
        job = (await keep.server_run(command, background=True)).job_id
        await keep.server_job(job, wait_for="10")
        await keep.server_job((await keep.server_run(long_sleep(), background=True)).job_id, "stop")
        await keep.server_job((await keep.server_run(long_sleep(), background=True, timeout=0.1)).job_id, "wait")
    try:
        page = await visit(tab, await watch())
        await expect(page.locator(".outcome")).to_have_text(["job running", "stopped", "timed out"])
    finally:
        (person.work / "go").touch()
    await row(page, job).click()
    await expect(page.locator(".outcome")).to_have_text(["exit 4"])
    await expect(page.locator("article")).to_contain_text("24\n25")
    await page.locator(".fold").click()
    unread = "".join(f"{number}\n" for number in range(11, 26))
    await expect(page.locator(".stdout")).to_have_text(["1 2 3 4 5 6 7 8 9 10", unread])
    async with person.engine() as keep:
        assert (await keep.server_job(job)).result == unread
    await expect(page.locator(".output")).to_have_text([" ".join(map(str, range(1, 26)))])


async def test_the_search_finds_outcomes_and_all_that_the_agent_was_shown(tab, person, watch):
    person.configure(ask="never")
    (person.work / "build.log").write_text("passed\n" * 6000 + "FAILED test_pay\n" + "passed\n" * 4200)
    async with person.engine() as keep:
        flood = await keep.execute_command("cat build.log")
        await keep.execute_command("sleep 30", timeout_ms=50)
        await keep.execute_command("ls --no-such-option")
        with pytest.raises(ShellkeepError):
            await keep.output_read("made-up")
        await keep.output_read(flood.output_id, offset=5000, limit=1)
    page = await visit(tab, await watch())
    for query, command in [("failed test", "cat"), ("timed out", "sleep"), ("exit 2", "ls"), ("5000: ", "read output")]:
        await page.get_by_role("searchbox").fill(query)
        await expect(page.locator("mark")).to_have_text(query, ignore_case=True)
        await expect(page.locator(".command")).to_contain_text([command])
    await page.get_by_role("searchbox").fill("nowhere")
    await expect(page.locator("#empty")).to_contain_text("1 call printed more than was logged")


async def test_a_line_shows_before_it_ends(tab, person, watch):
    person.configure(ask="never")
    page = await visit(tab, await watch())
    async with person.engine() as keep:
        dots = asyncio.create_task(
            keep.execute_command("sh -c 'until test -e go; do printf .; sleep .1; done; echo !'")
        )
        await expect(page.locator(".stdout")).to_contain_text(".....")
        (person.work / "go").touch()
        printed = (await dots).stdout
    await expect(page.locator(".stdout")).to_have_text([printed])


async def test_a_log_of_the_first_release_shows_whole(tab, person, watch):
    folder = person.settings.state_dir / "audit"
    folder.mkdir(parents=True)
    with tarfile.open(Path(__file__).parent.parent / "released/state.tar.gz") as archive:
        (member,) = (each for each in archive if each.name.endswith(".jsonl"))
        (folder / Path(member.name).name).write_bytes(archive.extractfile(member).read())
    page = await visit(tab, await watch())
    for text, words in [
        ("rm -r junk link", "exit 0"),
        ("seq 25", "exit 4"),
        ("echo serving", "stopped"),
        ("echo on a terminal", "screen shown"),
        ("never-approved", "expired, not run"),
    ]:
        await expect(outcome(page, text)).to_have_text([words])
    for button in await page.locator(".fold").all():
        await button.click()
    shown = await page.locator("#entries").inner_text()
    said_by_the_card = ("Risk: ", "Host: ", "User: ", "Folder: ", "Command: ")
    for kind in ("previewed", "output", "diff", "refused", "failed", "checkpoint", "job"):
        for event in person.events(kind):
            text = "\n".join(event.get(field, "") for field in ("text", "reason", "message", "checkpoint", "job"))
            lines = [line for line in text.splitlines()[:40] if not line.startswith(said_by_the_card)]
            assert [line for line in lines if line not in shown] == [], kind

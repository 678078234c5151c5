"""The control page's buttons, on a real agent's calls."""

import asyncio

import pytest
from playwright.async_api import expect

from shellkeep import Refused
from tests.support.agent import eventually, long_sleep, running
from tests.viewer.browser import card, visit


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


async def test_a_call_waits_for_the_page_and_runs_with_no_repeat(tab, person, watch):
    page, file = await visit(tab, await watch(control=True)), person.work / "junk"
    file.touch()
    async with person.agent() as agent:
        asking = asyncio.create_task(agent.error("server_run", command=f"rm -f {file}"))
        await page.get_by_label("Reason for a no").fill("keep it for now")
        await page.keyboard.press("Enter")
        assert "keep it for now" in await asking
        assert file.exists()

        asking = asyncio.create_task(agent.call("server_run", command=f"rm {file}"))
        await expect(button(page, "Approve")).to_be_enabled()
        for key in ("w", "j", "Tab"):
            await page.keyboard.press(key)
            await expect(page.locator(".outcome")).to_have_text(["waiting"])
        await expect(button(page, "Approve")).to_be_focused()
        await page.keyboard.press("Enter")
        assert ((await asking)["exit_code"], file.exists()) == (0, False)
    await page.keyboard.press("Escape")
    await expect(page.locator(".outcome")).to_have_text(["declined", "exit 0"])
    assert [event["by"] for event in person.events("approved")] == ["page"]


async def test_the_page_holds_still_under_the_pointer_and_then_follows_again(tab, person, watch):
    page = await visit(tab, await watch(control=True))
    async with person.engine() as keep:
        for _ in range(3):
            await keep.server_run("seq 30")
        asking = asyncio.create_task(keep.server_run(f"rm -f {person.work}/junk"))
        await expect(button(page, "Approve")).to_be_enabled()
        place = await button(page, "Approve").bounding_box()
        pointer = place["x"] + 9, place["y"] + 9  # by hand, since a locator's click scrolls the page
        await page.mouse.move(*pointer)
        for command in ("seq 30", "seq 30", "echo newest"):
            await keep.server_run(command)
        await expect(card(page, "newest")).to_be_attached()
        assert await button(page, "Approve").bounding_box() == pytest.approx(place, abs=1)
        await page.mouse.click(*pointer)
        await asking
    await expect(card(page, "newest")).to_be_in_viewport()


async def test_requests_are_answered_whole_on_a_phone_and_with_the_log_off(tab, person, watch):
    person.configure(audit=False)
    await tab.set_viewport_size({"width": 320, "height": 600})
    page = await visit(tab, await watch(control=True))
    async with person.engine() as keep:
        asking = asyncio.create_task(keep.server_run("true\n" * 40 + "rm -f " + "x" * 200))
        await expect(page.locator(".command")).to_contain_text("x" * 200)
        too_wide = "[...document.querySelectorAll('html, #scroller, article')].some(e => e.scrollWidth > e.clientWidth)"
        assert not await page.locator("html").evaluate(too_wide)
        await button(page, "Approve").click()
        assert (await asking).exit_code == 0
    await expect(page.locator("article")).to_have_count(0)


async def test_pauses_and_grants_are_given_shown_and_ended(tab, person, watch):
    page = await visit(tab, await watch(control=True))
    async with person.engine() as keep:
        await button(page, "Pause all hosts").click()
        await expect(page.locator("#standing")).to_contain_text("only reads run on all hosts")
        with pytest.raises(Refused, match="paused"):
            await keep.server_run(f"touch {person.work}/paused")
        await button(page, "Resume").click()
        await expect(page.locator("#standing")).to_be_empty()

        asking = asyncio.create_task(keep.server_run(f"touch {person.work}/granted"))
        await button(card(page, "/granted"), "Grant…").click()
        await page.get_by_label("For", exact=True).fill("soon")
        await button(page, "Grant").click()
        await expect(page.locator("dialog")).to_contain_text("not a length of time")
        await page.get_by_label("For", exact=True).fill("5m")
        await page.get_by_label("Only commands").fill("touch")
        await button(page, "Grant").click()
        assert (await asking).exit_code == 0
    await expect(card(page, "/granted")).to_contain_text(["Allowed by grant"])
    await expect(page.locator("#standing")).to_contain_text("touch … on local, up to change")
    await button(page, "Revoke").click()
    await expect(page.locator(".note").last).to_contain_text("revoked by")
    assert person.desk.grants() == []


async def test_a_change_is_undone_only_as_it_was_shown(tab, person, watch):
    person.configure(ask="never")
    files = [person.work / name for name in ("a", "b")]
    for file in files:
        file.write_text("old\n")
    async with person.engine() as keep:
        await keep.execute_command("sed -i s/old/new/ a b")
    page = await visit(tab, await watch(control=True) + "?changes")
    change = card(page, "sed -i").first
    await expect(button(change, "Undo")).to_be_enabled()
    files[1].write_text("mine\n")
    await button(change, "Undo").click()
    await expect(change).to_contain_text("leave alone")
    await expect(change.get_by_role("alert")).to_contain_text("nothing was undone")
    assert files[0].read_text() == "new\n"
    await button(change, "Undo").click()
    await expect(page.locator(".command")).to_contain_text(["sed -i", "undo chg-"])
    await expect(change).to_contain_text("Nothing to undo")
    assert [file.read_text() for file in files] == ["old\n", "mine\n"]
    assert [event["by"] for event in person.events("approved")] == ["page"]


async def test_a_command_and_a_job_whose_server_is_gone_are_stopped(tab, person, watch):
    command, job = long_sleep(), long_sleep()
    person.configure(ask="never")
    async with person.engine() as keep:
        job_id = (await keep.server_run(f"touch {person.work}/x; echo unread; {job}", background=True)).job_id
    person.configure(read_only=True)
    page = await visit(tab, await watch(control=True))
    async with person.engine() as keep:
        working = asyncio.create_task(keep.server_run(command))
        await eventually(lambda: running(command) and running(job))
        await expect(card(page, job)).to_contain_text("Not read by the agent")
        for text in (job, command):
            await button(card(page, text), "Stop").click()
            await expect(card(page, text).locator(".outcome")).to_have_text("stopped")
            await expect(card(page, text)).to_contain_text("Stopped by")
        assert "A person ended" in (await working).note
        assert (running(command), running(job), (await keep.server_job(job_id)).result) == ([], [], "unread\n")

"""The page on a made-up log."""

import asyncio
import re
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from playwright.async_api import expect

from shellkeep import viewer
from shellkeep.audit.log import AuditLog
from shellkeep.audit.segments import segment_path
from tests.viewer.browser import card, row, visit
from tests.viewer.sample import run, write_sample


@pytest.fixture
async def page(tab, running):
    return await visit(tab, running.url)


async def test_output_streams_and_then_the_result_shows(page, log):
    await expect(page.locator("#empty")).to_contain_text("Nothing has run yet")
    record = run(log, "make", risk="change", host="web1", stdout="compil", code=None)
    await expect(card(page, "make").locator(".stdout")).to_have_text("compil")
    await expect(card(page, "make").locator(".badge")).to_have_text(["change", "running"])
    record.output("stdout", "ing\n")
    record.output("stderr", "no rule\n")
    record.finished(2)
    await expect(card(page, "make").locator(".facts")).to_have_text(re.compile(r"changeexit 2[\d.]+ m?s"))
    await expect(page.locator(".stdout")).to_have_text("compiling")
    await expect(page.locator(".stderr")).to_have_text("no rule")


async def test_history_shows_each_kind_of_event_in_place(page, log):
    write_sample(log)
    await page.reload()
    await expect(card(page, "rm -r").locator(".preview, .approved")).to_contain_text(["1,284 files", "client's dialog"])
    await expect(card(page, "cat .env").locator(".refused")).to_contain_text("credential file")
    await expect(card(page, "api.conf").locator(".added")).to_contain_text("8080")
    await expect(page.locator(".checkpoint")).to_contain_text("before the port change")
    await expect(card(page, "backup.sh").locator(".outcome")).to_have_text("exit 0")


async def test_hosts_sessions_and_jobs_narrow_the_transcript(page, log):
    write_sample(log)
    await expect(page.locator(".row.host .name")).to_have_text(["db1", "local", "web1"])
    for name, commands in [
        ("db1", ["pg_isready", "backup"]),
        ("Session s1", ["session_checkpoint", "pytest", "npm"]),
        ("Job j1", ["npm"]),
        ("One-shot", ["curl", "cat", "edit", "rm"]),
    ]:
        await row(page, name).click()
        await expect(page.locator(".command")).to_have_count(len(commands))
        await expect(page.locator(".command")).to_contain_text(commands)


async def test_a_dead_servers_work_does_not_look_alive(page, log):
    run(log, "sleep 100", host="local", code=None)
    with closing(AuditLog(log.folder, max_bytes=200 << 20)) as other:
        write_sample(other)
        await expect(page.locator("#count")).to_contain_text("3 running")
    await expect(card(page, "rm -r").locator(".outcome")).to_have_text("interrupted")
    await expect(card(page, "npm run").locator(".outcome")).to_have_text("job, end not seen")
    await expect(row(page, "Session s1")).to_contain_text("closed")
    await expect(page.locator("#count")).to_contain_text("1 running")


async def test_a_returned_call_does_not_pass_for_a_finished_command(page, log):
    preview = log.call("server_run", str, command="reboot")
    preview.previewed("reboot restarts the host")
    job = run(log, "serve", code=None)
    job.job("j1")
    log.job_ended("j2", "done", 3)
    run(log, "quick", code=None).job("j2")
    for record in (preview, job):
        record.finished()
    run(log, "last")
    await expect(page.locator(".outcome")).to_have_text(["waiting", "job running", "exit 3", "exit 0"])


async def test_markup_and_control_characters_stay_text(page, log):
    markup = '<img src=x onerror="console.log(1)"><script>console.log(2)</script>'
    record = run(log, markup + "\r\x1b\u202e", why=[markup], risk="change", stdout=markup, host=markup, session=markup)
    record.diff(markup)
    record.failed(markup)
    await expect(page.locator(".part.failed")).to_contain_text(markup)
    await expect(page.locator(".command")).to_have_text(markup + r"\r\x1b\u{202e}")
    await expect(page.locator("main img, nav img, body script")).to_have_count(0)


async def test_damaged_lines_are_passed_over(page, log):
    run(log, "before")
    with segment_path(log.folder, 1).open("ab") as file:
        file.write(b'null\n\xff\r\revent:x\n{"v":2,"event":"call","call":9}\n{"v":1,"time":"20')
    run(log, "after")
    await expect(page.locator(".command")).to_have_text(["before", "after"])


async def test_search_and_the_failure_filter_work_by_keyboard(page, log):
    write_sample(log)
    run(log, "seq", stdout="".join(f"line {number} (x)\n" for number in range(500)))
    await page.keyboard.press("f")
    await expect(page.locator(".command")).to_have_text(["curl -fsS localhost/api/health", "cat .env"])
    await page.keyboard.press("Escape")
    await page.keyboard.type("/LINE 77 (")
    await expect(page.locator("#count")).to_contain_text("1 of 10 calls")
    await expect(page.locator("mark")).to_have_text("line 77 (")
    await page.keyboard.press("Escape")
    await expect(page.locator(".command")).to_have_count(10)
    await expect(card(page, "seq")).not_to_contain_text("line 0 ")
    await page.keyboard.press("Enter")
    await expect(card(page, "seq")).to_contain_text("line 0 ")
    await page.keyboard.press("k")
    await expect(card(page, "rm -r")).to_be_focused()


async def test_filters_live_in_the_address_and_a_hit_stays_in_view(page, log):
    run(log, "pytest", host="web", code=1, stdout="ok\n" * 300 + "FAILED test_x\n" + "ok\n" * 300)
    for number in range(200):
        run(log, f"echo {number}", host="web")
    await row(page, "web").click()
    await page.keyboard.type("f/failed test")
    await expect(page).to_have_url(re.compile(r"/\?host=web&failures&q=failed\+test$"))
    await page.reload()
    await expect(page.locator("#scope")).to_contain_text("web1 of 201 calls")
    await expect(page.get_by_role("searchbox")).to_have_value("failed test")
    await page.keyboard.press("Escape")
    await expect(page.locator("#count")).to_have_text("201 calls")
    run(log, "echo later")
    await expect(page.locator("#count")).to_have_text("202 calls")
    await expect(page.get_by_text("FAILED test")).to_be_in_viewport()
    assert urlsplit(page.url).query == ""


async def test_page_up_works_at_once(page, log):
    for number in range(60):
        run(log, f"echo n{number}.")
    await page.reload()
    await expect(card(page, "n59.")).to_be_in_viewport()
    await page.keyboard.press("PageUp")
    await expect(card(page, "n45.")).to_be_in_viewport()
    await expect(card(page, "n59.")).not_to_be_in_viewport()


async def test_the_theme_follows_the_system_until_it_is_chosen(page, browser):
    light, dark = "rgb(244, 245, 247)", "rgb(14, 17, 22)"
    await expect(page.locator("body")).to_have_css("background-color", light)
    if browser.browser_type.name == "chromium":  # Firefox cannot be told to pretend
        await page.emulate_media(color_scheme="dark")
        await expect(page.locator("body")).to_have_css("background-color", dark)
        await page.emulate_media(color_scheme="light")
    await page.keyboard.press("t")
    await page.reload()
    await expect(page.locator("body")).to_have_css("background-color", dark)


async def test_a_narrow_window_needs_no_sideways_scrolling(page, log):
    await page.set_viewport_size({"width": 320, "height": 600})
    write_sample(log)
    run(log, "x" * 300, stdout="y" * 300, host="h" * 90, folder="/" + "f" * 200)
    await expect(card(page, "xxx")).to_be_in_viewport()
    too_wide = "[...document.querySelectorAll('html, #scroller, article')].some(e => e.scrollWidth > e.clientWidth)"
    assert not await page.locator("html").evaluate(too_wide)
    await page.get_by_role("button", name="Hosts").click()
    await row(page, "db1").click()
    await expect(card(page, "pg_isready")).to_be_visible()


async def test_ten_thousand_commands_are_all_reachable_from_a_small_document(page, log):
    for number in range(10_000):
        run(log, f"echo n{number}.", stdout="hi\n", host="local")
    await page.reload()
    await expect(card(page, "n9999.")).to_be_in_viewport()
    assert await page.locator("article").count() < 100
    await page.keyboard.press("Home")
    await expect(card(page, "n0.")).to_be_in_viewport()
    run(log, "echo newest")
    await expect(page.locator("#count")).to_have_text("10,001 calls")
    await expect(card(page, "n0.")).to_be_in_viewport()
    await page.mouse.move(600, 400)
    async with asyncio.timeout(30):
        while not await card(page, "n150.").count():
            await page.mouse.wheel(0, 1500)
    await page.get_by_role("button", name="Jump to latest").click()
    await expect(card(page, "newest")).to_be_in_viewport()
    await page.get_by_role("searchbox").fill("n4321.")
    await expect(page.locator(".command")).to_have_text(["echo n4321."])


async def test_older_history_loads_on_request(page, log, monkeypatch):
    monkeypatch.setattr("shellkeep.viewer.app.HISTORY_CALLS", 2)
    old = run(log, "a", code=None)
    for command in "bc":
        run(log, command)
    old.finished(0)
    await page.reload()
    await expect(page.locator(".command")).to_have_text(["b", "c", "begun before this history"])
    await page.get_by_role("link", name="Load older history").click()
    await expect(page.locator(".command")).to_have_text(["a", "b", "c"])


async def test_a_flood_shows_its_end_and_marks_the_gap(page, log):
    run(log, "yes", stdout="y\n" * 5_000_000 + "the end\n")
    await expect(card(page, "yes")).to_contain_text("the end")
    await page.get_by_role("button", name="Show all").click()
    await expect(page.locator(".gap")).to_have_text(re.compile(r"9,96\d,\d+ characters not logged"))


async def test_it_reconnects_and_neither_misses_nor_repeats(page, log, running):
    port = urlsplit(running.url).port
    await running.close()
    first = await viewer.start(log.folder, port)
    await expect(page.locator("#trouble")).to_contain_text("address has expired")
    run(log, "before", stdout="once\n")
    await page.goto(first.url)
    await expect(card(page, "before")).to_be_visible()
    await first.close()
    await expect(page.locator("#trouble")).to_contain_text("open the address that it printed")
    run(log, "meanwhile")
    second = await viewer.start(log.folder, port)
    await expect(page.locator(".command")).to_have_text(["before", "meanwhile"])
    await expect(page.locator(".output")).to_have_text("once")
    await expect(page.locator("#link")).to_have_text("Live")
    await second.close()


async def test_an_unreadable_log_is_explained_until_it_is_mended(page, log):
    log.folder.touch()
    await expect(page.locator("#trouble")).to_contain_text("Not a directory")
    log.folder.unlink()
    await expect(page.locator("#trouble")).to_be_hidden()


async def test_a_page_left_open_forgets_old_calls_but_not_running_ones(page, log):
    run(log, "still going", code=None)
    for number in range(30):
        run(log, f"n{number}")
    kept = await page.evaluate(
        """async (lines) => {
          const model = new (await import("./model.js")).Model(10, Infinity);
          model.addLines(lines);
          return model.entries.map((entry) => entry.command);
        }""",
        segment_path(log.folder, 1).read_text(),
    )
    assert kept == ["still going", *(f"n{number}" for number in range(22, 30))]

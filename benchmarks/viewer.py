"""The audit log's cost, and the viewer's delay and smoothness in Chromium: `python -m benchmarks.viewer`.

The viewer is a `watch` process of its own. Delay runs from handing a line to the log until the page holds it.
"""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from playwright.async_api import Page, async_playwright

from benchmarks.rig import Row, server
from shellkeep.audit.log import AuditLog, Record
from tests.support.person import on_a_terminal
from tests.viewer.browser import launch, visit
from tests.viewer.sample import run

FLOOD = "".join(f"{number:08} a line of an ordinary build log, about eighty characters long\n" for number in range(900))
WATCH_PAGE = """() => {
  window.delays = new Map();
  new MutationObserver(() => {
    for (const [, sent] of document.querySelector("#entries").lastChild.textContent.matchAll(/sent@(\\d+);/g))
      if (!delays.has(sent)) delays.set(sent, Date.now() - sent);
  }).observe(document.querySelector("#entries"), { childList: true, subtree: true });
  window.frames_ms = [];
  let last = performance.now();
  const frame = (now) => { frames_ms.push(now - last); last = now; requestAnimationFrame(frame); };
  requestAnimationFrame(frame);
}"""
AWAIT_BUTTONS = """() => {
  window.drawn = new Promise((resolve) => {
    const observer = new MutationObserver(() => {
      if (!document.querySelector(".answer")) return;
      observer.disconnect();
      requestAnimationFrame(() => resolve(Date.now()));
    });
    observer.observe(document.querySelector("#entries"), { childList: true, subtree: true });
  });
}"""
PEAK_AFTER_LOG = """
import atexit, sys
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0], file=sys.stderr))
"""


def command(name: str, before: str = "") -> list[str]:
    return [sys.executable, "-c", f"{before}\nimport typer; from shellkeep.cli.{name} import {name}; typer.run({name})"]


def environment(state: str) -> dict[str, str]:
    return {"HOME": state, "SHELLKEEP_STATE_DIR": state}


def report(name: str, values: list[float], unit: str) -> None:
    p95 = statistics.quantiles(values, n=20, method="inclusive")[-1]
    print(f"{name}: median {statistics.median(values):.0f}, p95 {p95:.0f}, worst {max(values):.0f} {unit}")


def fill(log: AuditLog, calls: int) -> list[float]:
    costs = []
    for number in range(calls):
        began = time.perf_counter()
        run(log, f"echo n{number}.", stdout="hi\n", host="local", session="s1", folder="/srv")
        costs.append((time.perf_counter() - began) * 1e6)
    return costs


async def history_scaling() -> None:
    for calls in (10_000, 100_000):
        with (
            tempfile.TemporaryDirectory() as state,
            closing(AuditLog(Path(state, "audit"), max_bytes=200 << 20)) as log,
        ):
            cost = statistics.median(fill(log, calls))
            began = time.perf_counter()
            done = await asyncio.to_thread(
                subprocess.run, command("log", PEAK_AFTER_LOG), env=environment(state), check=True,
                stdout=subprocess.DEVNULL, stderr=subprocess.PIPE,
            )  # fmt: skip
            print(
                f"{calls:,} calls: {cost:.0f} µs to log each; `log` prints them in "
                f"{time.perf_counter() - began:.1f} s and {int(done.stderr) / 1024:.0f} MB"
            )


async def stream(page: Page, record: Record, name: str, noise: str) -> None:
    """Five seconds of stamped lines. Under a flood they go to stderr, where the flood cannot displace them."""
    await page.evaluate("delays.clear(); frames_ms.length = 0")
    sent = spent = 0.0
    for _ in range(30):
        record.output("stderr", f"sent@{time.time() * 1000:.0f};\n")
        for _ in range(17):
            began = time.perf_counter()
            for _ in range(100 if noise else 0):
                record.output("stdout", noise)
                sent += len(noise)
            spent += time.perf_counter() - began
            await asyncio.sleep(0.01)
    await asyncio.sleep(0.4)
    record.finished(0)
    delays = await page.evaluate("[...delays.values()]")
    report(f"delay, {name} ({len(delays)} of 30 lines seen)", delays, "ms")
    report(f"frame time, {name}", await page.evaluate("frames_ms"), "ms")
    if noise:
        print(f"logging the flood: {spent * 1000 / (sent / 1e9):.0f} ms per GB, over {sent / 1e9:.1f} GB")


async def browse(page: Page, url: str, log: AuditLog) -> None:
    began = time.perf_counter()
    await page.goto(url)
    await page.get_by_text("echo n9999.").wait_for()
    print(f"opening 10,000 calls: {(time.perf_counter() - began) * 1000:.0f} ms")
    await page.evaluate(WATCH_PAGE)
    await stream(page, run(log, "make", code=None), "quiet command", "")
    flood = run(log, "yes", code=None, stdout=FLOOD)
    await page.locator("article", has_text="ordinary build log").get_by_role("button", name="Show all").click()
    await page.keyboard.press("End")
    await stream(page, flood, "flood, unfolded", FLOOD)

    await page.mouse.move(700, 400)
    await page.keyboard.press("Home")
    await page.evaluate("frames_ms.length = 0")
    for _ in range(120):
        await page.mouse.wheel(0, 250)
    report("frame time, scrolling", await page.evaluate("frames_ms"), "ms")
    began = time.perf_counter()
    await page.get_by_role("searchbox").fill("n4321.")
    await page.get_by_text("echo n4321.").wait_for()
    print(f"searching 10,000 calls: {(time.perf_counter() - began) * 1000:.0f} ms")


async def waiting():
    """From the agent's sending a call until the control page has drawn its buttons, with 10,000 calls loaded."""
    async with server("shellkeep") as ours, async_playwright() as playwright:
        with closing(AuditLog(ours.folder / "state/audit", max_bytes=200 << 20)) as log:
            fill(log, 10_000)
        env = {"HOME": str(ours.folder), "SHELLKEEP_CONFIG": str(ours.folder / "settings.toml")}
        with on_a_terminal(env, "watch", "--control") as (_, screen):
            browser = await launch(playwright, "chromium")
            page = await visit(await browser.new_page(), screen.readline().decode().strip())
            session, delays = await ours.session(), []
            for number in range(21):
                await page.evaluate(AWAIT_BUTTONS)
                sent = time.time() * 1000
                asking = asyncio.create_task(ours.run(session, f"rm -rf junk-{number}"))
                delays.append(await asyncio.wait_for(page.evaluate("drawn"), 30) - sent)
                await page.get_by_role("button", name="Approve", disabled=False).click()  # or it scrolls while it waits
                await asking
                await page.locator(".answer").wait_for(state="detached")
            await browser.close()
    yield Row("A new request on the control page, median", statistics.median(delays[1:]), None, "ms", 300)
    yield Row("A new request on the control page, worst of 20", max(delays[1:]), None, "ms", 300)


async def main() -> None:
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    await history_scaling()
    with tempfile.TemporaryDirectory() as state, closing(AuditLog(Path(state, "audit"), max_bytes=200 << 20)) as log:
        fill(log, 10_000)
        watch = await asyncio.create_subprocess_exec(
            *command("watch"), env=environment(state), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        try:
            url = (await watch.stdout.readline()).decode().strip()
            async with async_playwright() as playwright:
                browser = await launch(playwright, "chromium")
                await browse(await browser.new_page(), url, log)
        finally:
            watch.terminate()
            await watch.wait()


if __name__ == "__main__":
    asyncio.run(main())

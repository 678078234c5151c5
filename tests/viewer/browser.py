"""The machine's own Chromium and Firefox, and ways around the page."""

import shutil

from playwright.async_api import expect

from tests.support.services import Unavailable

PROGRAMS = {"chromium": ("chromium", "chromium-browser"), "firefox": ("firefox-esr", "firefox")}
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

expect.set_options(timeout=30_000)


async def launch(playwright, name):
    if not (program := next(filter(None, map(shutil.which, PROGRAMS[name])), None)):
        raise Unavailable(f"{PROGRAMS[name][0]} is not installed")
    if name == "chromium":
        return await playwright.chromium.launch(executable_path=program, args=FLAGS)
    return await playwright.firefox.launch(executable_path=program, channel="moz-firefox")  # over WebDriver BiDi


async def visit(page, url):
    await page.goto(url)
    await expect(page.locator("#link")).to_have_text("Live")
    return page


def card(page, text):
    return page.locator("article.call", has_text=text)


def row(page, name):
    return page.locator("#places").get_by_role("button", name=name)

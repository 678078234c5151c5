from contextlib import closing

import pytest
from playwright.async_api import async_playwright

from shellkeep import viewer
from shellkeep.audit.log import AuditLog
from tests.support.fixtures import required
from tests.support.person import Person
from tests.viewer.browser import PROGRAMS, launch


@pytest.fixture
def log(tmp_path):
    with closing(AuditLog(tmp_path / "audit", max_bytes=200 << 20)) as log:
        yield log


@pytest.fixture
async def running(log):
    running = await viewer.start(log.folder, 0)
    yield running
    await running.close()


@pytest.fixture
def person(tmp_path):
    with Person(tmp_path) as person:
        yield person


@pytest.fixture
async def watch(person):
    """Call it to start a viewer with the person's present settings. It gives the address."""
    viewers = []

    async def start(control=False):
        viewers.append(await viewer.start(person.settings.state_dir / "audit", 0, person.settings, control=control))
        return viewers[-1].url

    yield start
    for each in viewers:
        await each.close()


@pytest.fixture(scope="module", params=PROGRAMS)
async def browser(request, anyio_backend):
    async with async_playwright() as playwright:
        with required():
            browser = await launch(playwright, request.param)
        yield browser
        await browser.close()


@pytest.fixture
async def tab(browser):
    """Any script error, policy violation or outside request fails the test."""
    page = await browser.new_page(viewport={"width": 1100, "height": 700})
    problems = []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: "Failed to load" in message.text or problems.append(message.text))
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or problems.append(request.url))
    yield page
    await page.close()
    assert problems == []

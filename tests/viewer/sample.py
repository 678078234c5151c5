"""A made-up transcript that holds every kind of event. `python -m tests.viewer.sample` retakes docs/viewer.png."""

import asyncio
import itertools
import json
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

from playwright.async_api import async_playwright

from shellkeep import viewer
from shellkeep.audit.log import AuditLog
from shellkeep.audit.reader import Tail, parse
from shellkeep.audit.segments import segment_path
from shellkeep.requests.tickets import Tickets
from tests.viewer.browser import launch

DIFF = """\
--- a/nginx/api.conf
+++ b/nginx/api.conf
@@ -12,2 +12,2 @@
   location /api/ {
-    proxy_pass http://api:8000;
+    proxy_pass http://api:8080;
"""


def run(log, command, *, tool="server_run", risk="read", why=(), stdout="", stderr="", code=0, **where):
    """One whole call, or with `code=None` one that is still running."""
    record = log.call(tool, str, command=command, **where)
    record.verdict(risk, why)
    record.started(False)
    record.output("stdout", stdout)
    record.output("stderr", stderr)
    if code is not None:
        record.finished(code)
    return record


def write_sample(log):
    project = {"tool": "session_exec", "host": "local", "session": "s1", "folder": "~/shop"}
    web = {"host": "web1", "user": "deploy", "folder": "/srv/stacks/shop"}
    log.session_opened("s1", "local", None, "~/shop")
    record = log.call("session_checkpoint", str, host="local", session="s1")
    record.checkpoint("c1", "before the port change")
    record.finished()
    run(log, "pytest -q", risk="change", why=["pytest runs project code"], stdout="." * 48 + "\n48 passed\n", **project)
    run(log, "npm run dev", risk="change", code=None, **project).job("j1")
    log.session_opened("s2", "db1", "postgres", "/")
    run(log, "pg_isready", tool="session_exec", stdout="accepting connections\n", host="db1", session="s2")
    run(log, "./backup.sh", risk="change", code=None, host="db1").job("j2")
    log.job_ended("j2", "done", 0)
    log.session_closed("s2", "idle")
    run(
        log,
        "curl -fsS localhost/api/health",
        stderr="curl: (22) The requested URL returned error: 502\n",
        code=22,
        **web,
    )

    record = log.call("server_run", str, command="cat .env", **web)
    record.verdict("blocked", [])
    record.refused(".env is a credential file. Ask for the one setting that you need.")

    record = log.call("server_file_edit", str, command="edit nginx/api.conf", **web)
    record.verdict("change", [])
    record.approved("dialog")
    record.started(True)
    record.diff(DIFF)
    record.finished()

    record = log.call("server_run", str, command="rm -r cache/pages && docker compose up -d --wait", **web)
    record.verdict("destructive", ["rm deletes files"])
    record.previewed("rm deletes 1,284 files (37 MB): cache/pages/index.html, cache/pages/cart.html, ...")
    record.approved("dialog")
    record.started(True)
    record.output("stdout", "Container shop-api-1    Healthy\nContainer shop-nginx-1  Starting\n")


def _ask(log):
    what = {"host": "db1", "command": "rm -r /var/backups/2024", "risk": "destructive"}
    preview = "rm would delete 365 files (11 GB): 01-01.sql.gz, 01-02.sql.gz, ...\nUndo: full."
    ticket = Tickets(log.folder.parent, log, lasting=True).add("key", "subject", **what, preview=preview)
    record = log.call("server_run", str, host="db1", user="deploy", command=ticket.command)
    record.verdict(ticket.risk, [])
    record.previewed(preview, request=ticket.id)


def _pace(folder):
    """The sample is written in an instant: give it the times that such work takes."""
    events = list(parse(Tail(folder).read()))
    durations = itertools.cycle([41.0, 2310.0, 9.0, 38.0, 112.0])
    for back, event in enumerate(reversed(events)):
        event["time"] = (datetime.fromisoformat(event["time"]) - timedelta(seconds=1.5 * back + 2)).isoformat()
    for event in events:
        if "duration_ms" in event:
            event["duration_ms"] = next(durations)
    segment_path(folder, 1).write_text("".join(json.dumps(event) + "\n" for event in events))


async def _photograph():
    with tempfile.TemporaryDirectory() as state:
        log = AuditLog(Path(state, "audit"), max_bytes=200 << 20)
        write_sample(log)
        _ask(log)
        await asyncio.sleep(0.2)
        _pace(log.folder)
        running = await viewer.start(log.folder, 0, control=True)
        async with async_playwright() as playwright:
            browser = await launch(playwright, "chromium")
            page = await browser.new_page(
                viewport={"width": 1180, "height": 900}, device_scale_factor=1.5, color_scheme="dark"
            )
            await page.goto(running.url)
            await page.get_by_role("button", name="Approve").click(trial=True)
            await page.mouse.move(0, 0)
            await page.screenshot(path="docs/viewer.png", animations="disabled")
        await running.close()
        log.close()


if __name__ == "__main__":
    asyncio.run(_photograph())

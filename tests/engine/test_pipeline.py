"""No tool, on no route, gets round a step. The tools come from the catalogue, so a new one is tried by itself."""

import contextlib
import itertools
import os
import subprocess

import pytest

from shellkeep import ShellkeepError
from shellkeep.engine import pipeline
from shellkeep.engine.actions.shell_text import ShellText
from shellkeep.gate.policy import Allow
from shellkeep.library import TOOLS
from shellkeep.requests.controls import Controls
from shellkeep.server.catalog import describe
from tests.support.agent import audit_events, engine, eventually
from tests.support.fixtures import required
from tests.support.services import Unavailable

CHANGES_NO_FILE = {"session_create", "session_destroy", "session_checkpoint", "server_job"}
WHY = {
    "blocked": ("blocked",),
    "denied": ("deny rule",),
    "read-only": ("read-only",),
    "paused": ("paused",),
    "unapproved": ("risk: ",),
    "half-parsed": ("not a valid command", "quot"),
}


def takes(tool):
    return describe(tool).input_schema.get("properties", {})


def ways(tool):
    given = takes(tool)
    several = "@group" in given.get("host", {}).get("description", "")
    offered = {
        "one": "container" not in describe(tool).input_schema.get("required", ()),
        "several": several,
        "container": "container" in given or "session_id" in given,
        "rolling": "batch" in given,
        "session": "session_id" in given and "host" in given,
        "root": "as_root" in given,
        "background": "background" in given,
        "several background": several and "background" in given,
    }
    return [way for way, is_offered in offered.items() if is_offered]


def obstacles(tool):
    has_text = takes(tool).keys() & {"command", "args", "validate"}
    for_text = ["blocked", "denied", "half-parsed"] if has_text else []
    return ["read-only", "paused", "unapproved", "log unwritable", *for_text]


CHANGING = [tool for tool in TOOLS if not describe(tool).annotations.read_only_hint and tool not in CHANGES_NO_FILE]
CELLS = [
    pytest.param("docker" if way == "container" else "local", tool, way, obstacle, id=f"{tool}-{way}-{obstacle}")
    for tool in CHANGING
    for way, obstacle in itertools.product(ways(tool), [None, *obstacles(tool)])
]


class Trial:
    """One call that changes the place's folder, unless something stops it."""

    def __init__(self, request, place, tool, way, obstacle):
        self.place, self.tool, self.way, self.obstacle = place, tool, way, obstacle
        self.state = place.config["state_dir"]
        self.config = place.config | {"ask": "changes", "hosts": {"local": {"groups": ["all"]}}}
        self.box = request.getfixturevalue("busybox_container") if "args" in takes(tool) else None
        if self.box:
            self.config["docker"] = self.box.engine.program
        self.config |= {"read-only": {"read_only": True}, "denied": {"deny": ["touch", "docker cp"]}}.get(obstacle, {})
        if obstacle == "log unwritable":
            open(f"{self.state}/audit", "w").close()
        if way == "root" and subprocess.run(["sudo", "-n", "true"], capture_output=True).returncode:
            with required():
                raise Unavailable("sudo wants a password here")
        place.sh("mkdir .ssh; echo old >file")

    def files(self):
        return self.place.sh("find . | sort; cat file")

    async def arguments(self, keep):
        place, given = self.place, takes(self.tool)
        made = f"{place.folder}/.ssh/id_rsa" if self.obstacle == "blocked" else f"{place.folder}/made"
        tail = '\necho "open' if self.obstacle == "half-parsed" else ""
        command = f"cp {place.folder}/file {made}" if self.obstacle == "blocked" else f"touch {made}{tail}"
        samples = {
            "command": command,
            "validate": command,
            "args": self.box and f"cp {self.box.name}:/bin/busybox {made}{tail}",
            "path": f"{place.folder}/file",
            "to_path": made,
            "to_container": place.container,
            "to_host": "@all" if self.way == "rolling" else "local",
            "content": "new",
            "old_string": "old",
            "new_string": "new",
            "host": "@all" if "several" in self.way or self.way == "rolling" else "local",
            "batch": 1 if self.way == "rolling" else None,
            "container": place.container,
            "shell": True,
            "as_root": self.way == "root",
            "background": "background" in self.way,
        }
        if self.tool == "server_env":
            samples |= {"action": "set", "key": "NEW", "value": "1"}
        if self.tool.startswith("session_") or self.way == "session":
            del samples["host"]
            has_git = self.tool == "session_restore"
            opened = await keep.session_create(**place.session_arguments, workspace=place.folder if has_git else None)
            samples["session_id"] = opened.session_id
            if has_git:
                await keep.session_checkpoint(opened.session_id)
                place.sh("echo later >file")
        if self.tool == "server_copy":
            samples["host"] = "local"
        if self.tool == "change_undo":
            async with engine(place.config | {"ask": "never", "audit": False}) as earlier:
                samples["change_id"] = (await earlier.server_run(f"echo later >{place.folder}/file")).change_id
        return {name: value for name, value in samples.items() if name in given}

    async def attempt(self):
        """Returns whether anything changed, and all that the caller was told."""
        async with engine(self.config) as keep:
            arguments, told = await self.arguments(keep), ""
            before = self.files()
            if self.obstacle == "paused":
                Controls(keep.settings.state_dir).pause("local")
            for confirm in [False] if self.obstacle == "unapproved" else [False, True]:
                try:
                    result = await keep.call(self.tool, arguments | {"confirm": confirm})
                except ShellkeepError as error:
                    told += str(error)
                    continue
                told += result.text()
                if result.job_id:
                    await keep.server_job(result.job_id, "wait")
                if self.tool == "session_terminal" and result.running:
                    with contextlib.suppress(AssertionError):
                        await eventually(lambda: self.files() != before)
        return self.files() != before, told

    async def check(self):
        changed, told = await self.attempt()
        assert changed == (self.obstacle is None), told
        if self.obstacle == "log unwritable":
            assert "audit log" in told
        elif self.obstacle:
            ends = [e for e in audit_events(self.state) if e["event"] in ("refused", "failed", "previewed")]
            said = " ".join(e.get("reason") or e.get("message") or e["text"] for e in ends).lower()
            assert any(words in said for words in WHY[self.obstacle]), said


@pytest.mark.parametrize(("place", "tool", "way", "obstacle"), CELLS, indirect=["place"])
async def test_only_an_allowed_and_recorded_call_changes_anything(request, place, tool, way, obstacle):
    if tool == "session_restore" and way == "container":  # checkpoints need git there
        place.box = request.getfixturevalue("debian_container")
        place.box.sh(f"mkdir {place.folder}")
    await Trial(request, place, tool, way, obstacle).check()


async def _yes(*_):
    return Allow()


async def _no_complaint(_):
    return None


@pytest.mark.parametrize("place", ["local"], indirect=True)
@pytest.mark.parametrize(
    ("owner", "step", "instead", "obstacle"),
    [
        (pipeline, "decide_on", lambda *_: Allow(), "blocked"),
        (pipeline, "decide_on", lambda *_: Allow(), "denied"),
        (pipeline, "decide_on", lambda *_: Allow(), "read-only"),
        (pipeline, "_approve", _yes, "unapproved"),
        (pipeline, "_record", lambda *_: None, "log unwritable"),
        (ShellText, "_syntax_error", _no_complaint, "half-parsed"),
    ],
)
async def test_the_matrix_notices_a_missing_step(request, monkeypatch, place, owner, step, instead, obstacle):
    monkeypatch.setattr(owner, step, instead)
    changed, _ = await Trial(request, place, "server_run", "background", obstacle).attempt()
    assert changed


async def test_ones_own_work_can_be_ended_with_no_yes_and_no_log(open_engine, state):
    keep = await open_engine(ask="changes")
    session = (await keep.session_create("local")).session_id
    job = await keep.session_exec(session, "sleep 600", background=True)
    keep._core.audit.close()
    os.rename(state / "audit", state / "moved")
    (state / "audit").touch()
    assert (await keep.server_job(job.job_id, "stop")).reason == "stopped"
    assert (await keep.session_destroy(session)).destroyed

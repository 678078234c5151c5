"""What a released version offered is still there. Things may be added, and nothing may go or move."""

import json
from pathlib import Path

import pytest

from tests.released.interface import current_interface

RELEASED = json.loads(Path(__file__).with_name("interface.json").read_text())


def breaks(then, now, path=()):
    if isinstance(then, dict) and isinstance(now, dict):
        if "input" in path and "properties" in then and set(now.get("required", ())) - set(then.get("required", ())):
            yield (*path, "required")
        for key, value in then.items():
            if key in now:
                yield from breaks(value, now[key], (*path, key))
            elif not (key == "required" and "input" in path):
                yield (*path, key)
    elif not still_holds(then, now, path):
        yield path


def still_holds(then, now, path):
    if path[-1] == "parameters":
        kept = [new.partition("=")[0] if "=" not in old else new for old, new in zip(then, now, strict=False)]
        return kept == then and all("=" in added for added in now[len(then) :])
    if path[-1] == "required" and isinstance(then, list):
        return "input" in path or set(then) <= set(now)
    return set(then) <= set(now) if path[-1] == "enum" else then == now


async def test_the_released_interface_is_whole(tmp_path):
    assert list(breaks(RELEASED, await current_interface(tmp_path))) == []


@pytest.mark.parametrize(
    "damage",
    [
        lambda now: now["tools"].pop("server_run"),
        lambda now: now["tools"]["server_run"]["input"]["required"].append("host"),
        lambda now: now["tools"]["server_run"]["output"]["properties"].pop("exit_code"),
        lambda now: now["commands"]["run"].pop("--json"),
        lambda now: now["library"]["Shellkeep"]["members"]["server_run"]["parameters"].insert(1, "new=None"),
        lambda now: now["library"]["Settings"]["fields"].update(audit="=False"),
    ],
)
def test_a_break_is_noticed(damage):
    now = json.loads(json.dumps(RELEASED))
    damage(now)
    assert list(breaks(RELEASED, now))

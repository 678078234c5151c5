"""Several hosts meet the same steps as one."""

import pytest

from shellkeep import Refused
from tests.support.agent import audit_events, confirmed

ALL = {"local": {"groups": ["all"]}}


@pytest.mark.parametrize("background", [False, True])
async def test_text_that_parses_only_in_part_runs_nowhere(open_engine, work, state, background):
    (work / "victim").touch()
    keep = await open_engine(hosts=ALL)
    result = await keep.server_run('rm victim\necho "open', "@all", background=background)
    assert ([each.exit_code for each in result.hosts], result.job_id) == ([2], None)
    assert ("unexpected EOF" in result.result, (work / "victim").exists()) == (True, True)
    assert [event for event in audit_events(state) if event.get("risk") == "read"] == []


async def test_each_host_records_what_let_it_run(open_engine, state):
    keep = await open_engine(hosts=ALL, allow=["touch a"])
    await keep.server_run("touch a", "@all")
    await confirmed(keep.server_run, "touch b", "@all")
    events = audit_events(state)
    here = {event["call"] for event in events if event.get("host") == "local"}
    approvals = [event for event in events if event["event"] == "approved" and event["call"] in here]
    assert [event["by"] for event in approvals] == ["allow rule", "argument"]


async def test_one_hosts_rule_against_the_text_stops_it_on_all(open_engine, sshd, work):
    guarded = {"ssh": sshd.address, "key_path": str(sshd.key_path), "groups": ["all"], "deny": ["touch"]}
    keep = await open_engine(hosts=ALL | {"guarded": guarded}, ask="never")
    with pytest.raises(Refused, match="deny rule"):
        await keep.server_run(f"touch {work}/a", "@all")
    assert list(work.iterdir()) == []

import asyncio

import pytest

from shellkeep.errors import TargetError
from shellkeep.targets import secret
from shellkeep.targets.secret import Secret


async def test_it_prints_masked_and_reports_its_value_once():
    told = []
    value = Secret("made up", on_reveal=told.append)
    assert not told
    assert [await value.reveal(), await value.reveal()] == ["made up"] * 2
    assert told == ["made up"]
    assert "made up" not in f"{value} {value!r} {[value]}"


async def test_a_variable_is_read_when_it_is_wanted(monkeypatch):
    monkeypatch.delenv("MADE_UP", raising=False)
    value = Secret.from_env("MADE_UP")
    with pytest.raises(TargetError, match="MADE_UP is not set"):
        await value.reveal()
    monkeypatch.setenv("MADE_UP", " variable\r\n")
    assert await value.reveal() == " variable"


async def test_a_command_runs_once_until_its_answer_is_forgotten(tmp_path):
    value = Secret.from_command(f"echo run >>{tmp_path}/runs; printf 'n%d\\r\\nnotes\\n' $(wc -l <{tmp_path}/runs)")
    assert await asyncio.gather(*(value.reveal() for _ in range(5))) == ["n1"] * 5
    value.forget()
    assert await value.reveal() == "n2"


async def test_callers_share_one_failure_and_a_later_one_tries_again(tmp_path):
    value = Secret.from_command(f"echo run >>{tmp_path}/runs; false")
    for expected in ("run\n", "run\nrun\n"):
        errors = await asyncio.gather(*(value.reveal() for _ in range(5)), return_exceptions=True)
        assert all(isinstance(error, TargetError) for error in errors)
        assert (tmp_path / "runs").read_text() == expected


async def test_a_command_may_leave_an_agent_running():
    assert await Secret.from_command("sleep 2 & printf value").reveal() == "value"


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("echo hidden; echo hidden >&2; exit 3", "exit code 3"),
        ("read -r hidden </dev/tty", "exit code"),
        ("cat", "no password"),
        ("head -c 100000 /dev/zero", "no password"),
        ("echo hidden; sleep 600", "did not finish"),
    ],
)
async def test_a_failing_command_is_explained_without_its_words(monkeypatch, command, reason):
    monkeypatch.setattr(secret, "COMMAND_TIMEOUT_SECS", 1)
    with pytest.raises(TargetError, match=reason) as failure:
        await Secret.from_command(command).reveal()
    assert "hidden" not in str(failure.value)

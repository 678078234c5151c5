import pytest

from shellkeep import ConfirmationRequired, InvalidRequest
from tests.support.agent import long_sleep, running


async def test_words_reach_the_program_with_no_shell_between(keep, work):
    (work / "file").touch()
    result = await keep.execute_command("""printf '<%s>' "a  b" $HOME * '|' a\\ b `id` ~""")
    assert result.stdout == "<a  b><$HOME><*><|><a b><`id`><~>"


async def test_an_operator_inside_a_word_is_text_and_the_note_says_so(keep):
    result = await keep.execute_command("echo a; echo b")
    assert (result.stdout, "session_exec" in result.note) == ("a; echo b\n", True)


async def test_a_failure_is_a_result(keep, work):
    (work / "sub").mkdir()
    result = await keep.execute_command("sh -c 'pwd; echo bad >&2; exit 3'", working_directory="sub")
    assert (result.stdout, result.stderr, result.exit_code) == (f"{work}/sub\n", "bad\n", 3)
    assert (await keep.execute_command("echo hi", capture_output=False)).stdout == ""


async def test_a_timeout_ends_the_tree_and_keeps_the_output(keep):
    sleep = long_sleep()
    result = await keep.execute_command(f"sh -c 'echo begun; setsid {sleep} & wait'", timeout_ms=700)
    assert (result.timed_out, result.exit_code, result.stdout, running(sleep)) == (True, 124, "begun\n", [])


async def test_output_is_bounded(keep):
    result = await keep.execute_command("seq 100000")
    assert (result.output_truncated, len(result.stdout) <= 8000, bool(result.output_id)) == (True, True, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"command": "ls | wc"}, "session_exec"),
        ({"command": "true && ls"}, "session_exec"),
        ({"command": "true ; ls"}, "session_exec"),
        ({"command": "echo a > b"}, "session_exec"),
        ({"command": "ls 2>&1"}, "session_exec"),
        ({"command": "nonesuch-program"}, "not found"),
        ({"command": "ls", "working_directory": "missing"}, "working_directory"),
        ({"command": "echo 'open"}, "unclosed"),
        ({"command": " \n"}, "empty"),
        ({"command": "echo a\0b"}, "NUL"),
        ({"command": "true", "timeout_ms": 300_001}, "300000"),
        ({"command": "true", "timeout_ms": True}, "timeout_ms"),
        ({"command": "true", "timeout_ms": 0}, "timeout_ms"),
        ({"command": "echo " + "x" * 1_000_000}, "1 MB"),
    ],
    ids=lambda value: str(value)[:40],
)
async def test_bad_input_gets_one_line(keep, work, arguments, message):
    with pytest.raises(InvalidRequest, match=message) as raised:
        await keep.execute_command(**arguments)
    assert "\n" not in str(raised.value)
    assert str(work) not in str(raised.value)


async def test_a_preview_is_an_error_that_names_confirm(keep, work):
    (work / "old").touch()
    with pytest.raises(ConfirmationRequired, match="confirm=true"):
        await keep.execute_command("rm old")
    assert (work / "old").exists()
    assert (await keep.execute_command("rm old", confirm=True)).exit_code == 0
    assert not (work / "old").exists()

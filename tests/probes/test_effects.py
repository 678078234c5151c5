import pytest

from shellkeep import Refused
from shellkeep.gate.classify import Context, classify
from shellkeep.probes.effects import describe_effects


@pytest.mark.parametrize("place", ["local", "docker-ssh"], indirect=True)
async def test_previews_count_what_would_be_touched_and_touch_nothing(machine, place):
    place.sh("mkdir -p 'old logs/sub'; printf 12345 > 'old logs/a b.log'; printf 123 > 'old logs/sub/c.txt'; echo > x")
    place.sh("ln -s 'old logs' link")
    before, context = place.sh("ls -lR"), Context(folder=place.folder)
    both = "2 files (8 bytes) and 2 folders: old logs/a b.log, old logs/sub/c.txt"
    expected = {
        "rm -rf 'old logs'": [f"rm would delete {both}"],
        "sudo chmod -R 600 old*": [f"chmod would change {both}"],
        "mv 'old logs' new": [f"mv would move {both}"],
        "cd 'old logs' && rm *.log": ["rm would delete 1 file (5 bytes): old logs/a b.log"],
        "rm -rf link": ["rm would delete 1 file (0 bytes): link"],
        "mv link x": ["mv would move 1 file (0 bytes): link", "mv would overwrite 1 file (1 byte): x"],
        "find . -name '*.txt' -print -delete": ["find would delete 1 file (3 bytes): old logs/sub/c.txt"],
        "find . -name '*.txt' -exec rm -f {} +": ["find would delete 1 file (3 bytes): old logs/sub/c.txt"],
        "find . -exec touch ran \\; -delete": ["What find would delete is only known when it runs."],
        "rm -r missing '$(touch ran)'": ["rm would delete nothing that exists now."],
        "rm $(touch ran)": ["rm would delete paths that are only known when it runs."],
        "ssh web1 rm x; touch x; kill 1": [],
    }
    for command, lines in expected.items():
        assert await describe_effects(classify(command, context), machine, context, seconds=60) == lines, command
    assert place.sh("ls -lR") == before


@pytest.mark.parametrize("place", ["local"], indirect=True)
async def test_many_counts_take_one_round_trip_and_so_no_second_shell(machine, place, monkeypatch):
    place.sh("touch a b c")
    calls, script, context = [], machine.script, Context(folder=place.folder)
    monkeypatch.setattr(machine, "script", lambda *arguments: calls.append(1) or script(*arguments))
    lines = await describe_effects(classify("mv a b; rm c; chmod 0 a"), machine, context, seconds=60)
    assert (len(lines), len(calls)) == (4, 1)


@pytest.mark.parametrize("place", ["local"], indirect=True)
async def test_a_count_that_runs_out_of_time_says_so(machine, place):
    lines = await describe_effects(classify("rm a"), machine, Context(folder=place.folder), seconds=0)
    assert lines == ["Some effects could not be counted within a second."]


@pytest.mark.parametrize(
    ("before", "glob", "found"),
    [
        (":", "[^x]ows", "rows"),
        ("shopt -s dotglob", "*hidden", ".hidden"),
        ("GLOBIGNORE=x", "*hidden", ".hidden"),
        ("shopt -s globstar", "**/deep", "a/b/deep"),
        ("shopt -s nocaseglob", "ROW*", "rows"),
        ("export LC_ALL=C.UTF-8", "?.csv", "é.csv"),
    ],
)
async def test_globs_are_counted_as_the_sessions_shell_expands_them(
    open_engine, work, monkeypatch, before, glob, found
):
    monkeypatch.setitem(describe_effects.__kwdefaults__, "seconds", 60)
    keep = await open_engine()
    session = (await keep.session_create("local")).session_id
    await keep.session_exec(session, f"cd {work}; mkdir -p a/b; touch a/b/deep .hidden rows é.csv; {before}")
    assert f"rm would delete 1 file (0 bytes): {found}\n" in (await keep.session_exec(session, f"rm {glob}")).preview


@pytest.mark.parametrize(
    ("before", "command"),
    [
        (":", "cat a/[^x]ote"),
        (":", "cat a/[!x]ote"),
        ("shopt -s globstar", "cat **/deep"),
        ("shopt -s nocaseglob", "cat a/NOT*"),
        (":", "shopt -s nocaseglob; cat a/NOT*"),
        ("export LC_ALL=C.UTF-8", "cat ?.csv"),
    ],
)
async def test_a_glob_that_only_bash_matches_is_followed_to_a_credential(open_engine, work, before, command):
    keep = await open_engine()
    session = (await keep.session_create("local")).session_id
    (work / "a/b").mkdir(parents=True)
    (work / "id_rsa").touch()
    for link in ("a/note", "a/b/deep", "é.csv"):
        (work / link).symlink_to(work / "id_rsa")
    await keep.session_exec(session, f"cd {work}; {before}")
    with pytest.raises(Refused, match=r"Blocked.*id_rsa"):
        await keep.session_exec(session, command)


async def test_a_command_that_widens_its_own_globs_is_said_to(open_engine):
    keep = await open_engine()
    assert "may match more" in (await keep.server_run("shopt -s dotglob; rm -r *")).preview
    assert "may match more" not in (await keep.server_run("rm -r * globstar.txt")).preview

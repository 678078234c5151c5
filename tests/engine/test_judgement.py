"""Verdicts that need the target, as calls meet them. Whatever runs here acts only on the test's own folder."""

import subprocess

import pytest

from shellkeep import Refused
from shellkeep.shell.machine import Machine
from tests.support.agent import audit_events, made_up_secret

ASKS = "needs_confirmation"


async def test_a_here_document_as_a_message_is_a_literal_and_backticks_are_not(open_engine, work):
    keep = await open_engine(allow=["git commit"])
    subprocess.run("git init -q; git config user.name a; git config user.email a@b", shell=True, cwd=work, check=True)
    commit = 'git commit --allow-empty -m "$(cat <<%s\nfix(gate): don\'t run `%s`\n\n1) one\nMSG\n)"'
    assert (await keep.server_run(commit % ("'MSG'", "touch x"))).exit_code == 0
    assert (await keep.server_run(commit % ("MSG", "ls"))).status == ASKS
    keep = await open_engine(ask="destructive")
    preview = (await keep.server_run('git commit -m "use `make clean` here"')).preview
    assert "backticks in double quotes would run `make clean`" in preview
    assert not (work / "x").exists()


async def test_a_preview_says_what_is_unset_and_counts_inside_what_find_finds(keep, work):
    (work / "a/cache/cache").mkdir(parents=True)
    for name in ("a/cache/1", "a/cache/cache/2", "a/kept"):
        (work / name).write_text("x")
    assert "$TARGET is unset" in (await keep.server_run('rm -r "$TARGET"no-such-folder/cache')).preview
    assert "unset" not in (await keep.server_run('TARGET=$(cat list); rm -r "$TARGET"x/cache')).preview
    preview = (await keep.server_run("find . -name cache -type d -exec rm -rf {} +")).preview
    assert "2 files (2 bytes) and 2 folders" in preview


async def test_an_environment_file_may_be_copied_only_to_a_name_as_protected(open_engine, work):
    keep = await open_engine(ask="destructive")
    (work / ".env").write_text(f"TOKEN={made_up_secret()}\n")
    (work / ".env.old").symlink_to("notes.txt")
    assert (await keep.server_run("cp .env .env.bak")).exit_code == 0
    assert (work / ".env.bak").read_text() == (work / ".env").read_text()
    assert "overwrites the environment file" in (await keep.server_run("cp .env.bak .env")).preview
    for command in ("cp .env .env.old", "cp .env notes.txt"):
        with pytest.raises(Refused):
            await keep.server_run(command)


async def test_authorized_keys_are_listed_by_fingerprint(keep, work):
    subprocess.run("ssh-keygen -qt ed25519 -N '' -f k; mv k.pub authorized_keys", shell=True, cwd=work, check=True)
    assert "SHA256:" in (await keep.server_run("ssh-keygen -lf authorized_keys")).text()


async def test_a_missing_file_is_made_not_read_or_overwritten(keep, work):
    assert "would create" in (await keep.server_run("sqlite3 new.db .tables")).preview
    session = (await keep.session_create("local")).session_id
    await keep.session_exec(session, f"HOME={work}")
    assert [(await keep.session_exec(session, "echo : > ~/.bashrc")).status for _ in range(2)] == ["done", ASKS]


async def test_a_reads_check_travels_with_it_and_still_holds(place, there, monkeypatch):
    secret = made_up_secret()
    place.sh(f"mkdir app .aws; echo KEY={secret} >app/.env; echo hi >f; echo hi >config; ln -s app/.env notes")
    place.sh("ln -s config link; ln -s .aws cloud; ln -s app folder")
    session = (await there.session_create(**place.session_arguments)).session_id
    await there.session_exec(session, f"cd {place.folder}; false")
    scripts, script = [], Machine.script
    monkeypatch.setattr(Machine, "script", lambda *given, **more: scripts.append(given[1]) or script(*given, **more))
    assert (await there.session_exec(session, "echo $?; cat f")).stdout == "1\nhi\n"
    assert len(scripts) == (0 if place.kind != "local" else 1)
    scripts.clear()
    found = (await there.session_exec(session, "grep -rh KEY folder/ | cut -d= -f2")).stdout
    assert "REDACTED" in found and secret not in found
    assert len(scripts) == (1 if place.kind != "local" else 2)
    assert (await there.session_exec(session, "cat link")).stdout == "hi\n"
    for command in ("cat f notes", "grep -r x cloud"):
        with pytest.raises(Refused, match="Blocked"):
            await there.session_exec(session, command)


async def test_the_log_names_the_host_that_scp_reaches(keep, state):
    assert (await keep.server_run("scp a ada@web1.invalid:b")).status == ASKS
    assert [event["reaches"] for event in audit_events(state) if event["event"] == "verdict"] == [["web1.invalid"]]


async def test_a_users_rule_decides_and_no_call_may_edit_it(open_engine, work):
    (work / "team.rules").write_text("uname = destructive: is not wanted here\n")
    keep = await open_engine(rules=[work / "team.rules"])
    assert "is not wanted here" in (await keep.server_run("uname")).preview
    with pytest.raises(Refused, match="own settings"):
        await keep.server_run("echo 'rm = read: x' >> team.rules")


async def test_thousands_of_assignments_are_all_known_afterwards(keep):
    session = (await keep.session_create("local")).session_id
    await keep.session_exec(session, "export KEPT=1")
    many = "\n".join(f"v{number}={number}" for number in range(3000))
    assert (await keep.session_exec(session, f"{many}\nexport LAST=.env\necho $v7")).stdout == "7\n"
    await keep.session_exec(session, 'name=LA; export "${name}TE=.env"; exit')
    assert (await keep.session_exec(session, "echo $KEPT $v2999")).stdout == "1 2999\n"
    for name in ("LAST", "LATE"):
        with pytest.raises(Refused):
            await keep.session_exec(session, f"cat ${name}")

"""Paths are resolved on real targets. The commands themselves never run."""

import secrets

import pytest

from shellkeep.gate.classify import Context, classify
from shellkeep.gate.credentials import Credentials
from shellkeep.probes import secret_values
from shellkeep.probes.inspection import inspect

pytestmark = pytest.mark.parametrize("place", ["local", "docker-ssh"], indirect=True)


@pytest.fixture
def look(machine, place):
    async def look(command, **credentials):
        context = Context(Credentials(**credentials), folder=place.folder, home=place.folder + "/home")
        return await inspect(classify(command, context), machine, context, check_git_config=False)

    return look


async def risks(look, *commands, **credentials):
    return {command: (await look(command, **credentials)).verdict.risk for command in commands}


async def test_links_and_globs_lead_to_the_real_file(look, place):
    place.sh("""mkdir -p app/sub home/.ssh 'a b'; touch app/.env home/.ssh/deploy notes.txt 'a b/tls.key' blob
        ln -s app/.env alias; ln -s alias again; ln -s home/.ssh keys; ln -s app/sub deep; ln -s notes.txt fine
        ln -s blob .env.prod; ln -s .env.prod middle; ln -s loop loop; ln -s home/.ssh/authorized_keys dangling""")
    blocked = await risks(
        look,
        *("cat alias", "head < again", "cat keys/deploy", "cat deep/../.e[n]?", "cat al*", "cat middle", "cp alias x"),
        *("cat 'a b'/*", "cd app; cat ../again", "cd nowhere; cat alias", "echo x >> dangling", "tar cf x.tar keys/"),
        *("for f in ag*; do cat $f; done", "echo x > alias", "mytool alias", "cat ~/.s*/d*"),
        *("cat [^x]lias", "cat [!x]lias"),
    )
    assert set(blocked.values()) == {"blocked"}, blocked
    fine = await risks(look, "cat fine", "cat *.txt", "ls -l alias keys/", "cat loop", "cat missing", "cat app/*")
    assert set(fine.values()) == {"read"}, fine
    assert await risks(look, "rm alias", ". ./alias") == {"rm alias": "destructive", ". ./alias": "destructive"}


async def test_a_new_env_file_may_be_created_but_not_overwritten(look, place):
    commands = ("cp .env.example .env", "echo A=1 > .env", "cp other .env", "cat <<END | tee .env\nA=1\nEND")
    assert set((await risks(look, *commands)).values()) == {"change"}
    assert set((await risks(look, "echo x > .env; cat .env", "echo x > authorized_keys")).values()) == {"blocked"}
    place.sh("touch .env")
    assert set((await risks(look, *commands)).values()) == {"blocked"}


async def test_a_key_may_be_generated_but_not_replaced(look, place):
    command = "ssh-keygen -t ed25519 -f id_ed25519"
    assert (await look(command)).verdict.risk == "change"
    place.sh("touch id_ed25519")
    assert (await look(command)).verdict.risk == "blocked"


async def test_a_virtual_environment_named_env_is_no_credential(look, place):
    place.sh("mkdir -p .env/bin")
    assert (await look("grep -r python .env")).verdict.risk == "read"


async def test_the_operators_lists_and_our_own_files_hold_through_links(look, place):
    place.sh("mkdir state; touch a.secret .env state/log; ln -s a.secret one; ln -s .env two; ln -s state three")
    rules = {"patterns": ["*.secret"], "exempt": [place.folder + "/.env"], "own": [place.folder + "/state"]}
    found = await risks(look, "cat one", "cat two", "rm three/log", "rm -r st*", "rm three", **rules)
    assert list(found.values()) == ["blocked", "read", "blocked", "blocked", "destructive"]


async def test_a_file_named_like_an_option_spoils_a_glob(look, place):
    place.sh("touch a")
    assert (await look("sort *")).verdict.risk == "read"
    place.sh("touch ./-ob")
    assert list((await risks(look, "sort *", "sort ./*", "cat *")).values()) == ["change", "read", "read"]


async def test_names_are_only_ever_data(look, place):
    for command in ("cat '$(touch ran)'", "cat '`touch ran`'*", "grep -r x '\"; touch ran; \"' $x", "cat -- -n*"):
        await look(command)
    assert place.sh("ls") == ""


async def test_a_read_that_names_no_file_gets_the_values_to_mask(look, place):
    value, deep, key = (secrets.token_hex(12) for _ in range(3))
    place.sh(f"""mkdir -p 'a/b
c/d' src home/.ssh; echo 'export COLOR="{value}" # note' > .env; echo 'X={deep}' > 'a/b
c/d/.env.local'; echo {key} > home/.ssh/deploy; echo A=documented > .env.example; ln -s ../home/.ssh/deploy src/k""")
    for command in ("grep -r x", "rg x .", "find . -type f | xargs cat", "cat $(ls -A)", "tar cf - . | cat"):
        found = await look(command)
        assert {value, deep, key} <= set(found.secrets), command
        assert "documented" not in found.secrets
        assert found.note is None
    assert set((await look("grep -R x src")).secrets) == {key}
    assert value in (await look("cat *")).secrets  # a session may have turned on dotglob
    assert not (await look("diff .env.example missing")).secrets


async def test_a_search_that_runs_out_of_time_says_so(look, place, monkeypatch):
    place.sh("for a in $(seq 60); do mkdir $a; (cd $a; mkdir $(seq 50)); done; echo A=shallow-value > .env")
    monkeypatch.setattr(secret_values, "SEARCH_SECS", 0)
    monkeypatch.setattr(secret_values, "_GRACE_SECS", 30)
    found = await look("grep -r x .")
    assert "cut short" in found.note
    assert "shallow-value" in found.secrets


async def test_round_trips_are_made_only_when_there_is_something_to_see(look, machine, monkeypatch):
    calls, script = [], machine.script
    monkeypatch.setattr(machine, "script", lambda *arguments, **more: calls.append(1) or script(*arguments, **more))
    await risks(look, "echo hi", "ls -l src", "ps aux | grep x 2>/dev/null", "ssh web1 cat a", "cat id_rsa")
    assert not calls
    await look("cat a b; head c")
    assert len(calls) == 1

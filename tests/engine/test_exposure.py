"""Secrets that a command comes across without printing a name beside them."""

import codecs
import json
import os

import pytest

from shellkeep import Refused
from shellkeep.gate.advice import INSTEAD
from shellkeep.gate.classify import classify
from shellkeep.gate.verdict import Risk
from shellkeep.output.redact import MASK
from tests.support.agent import audit_events, confirmed, made_up_secret


@pytest.fixture
async def keep(open_engine):
    return await open_engine(ask="never")


@pytest.mark.parametrize(
    "load",
    [
        ". ./.env",
        ". ./settings.sh",
        ". ./outer.sh",
        "cd sub && . ../.env",
        'for f in .en[v]; do . "./$f"; done',
        'f=$(echo .env); . "./$f"',
    ],
)
async def test_a_sourced_value_is_known_before_it_is_printed(keep, work, state, load):
    secret = made_up_secret()
    (work / "sub").mkdir()
    (work / ("settings.sh" if "settings" in load else ".env")).write_text(f"export DB_PASS='{secret}'\nMODE=careful\n")
    (work / "outer.sh").write_text(". ./.env\n")
    done = await keep.server_run(f'{load}; echo "got $DB_PASS, $MODE"; sleep 0.15')
    assert done.result == "got [REDACTED:secret], careful\n"
    assert secret not in json.dumps(audit_events(state))


async def test_a_later_call_masks_what_an_earlier_one_loaded(keep, work):
    (work / ".env").write_text(f"UPSTREAM={made_up_secret()}\n")
    await keep.server_run('. ./.env; echo "$UPSTREAM" >app.log')
    assert MASK.fullmatch((await keep.server_run("cat app.log")).result.strip())


@pytest.mark.parametrize("option", ["--env-file .env.prod", "--env-file=./.env.prod"])
async def test_a_file_that_is_handed_to_a_program_is_known_too(keep, work, option):
    (work / ".env.prod").write_text(f"UPSTREAM={made_up_secret()}\n")
    (work / "app").write_text('for a do f=${a#*=}; done; cut -d= -f2 "$f"')
    assert MASK.fullmatch((await keep.server_run(f"sh app {option}")).result.strip())


async def test_a_later_server_masks_what_a_job_loaded(open_engine, work):
    (work / ".env").write_text(f"UPSTREAM={made_up_secret()}\n")
    job = await (await open_engine(ask="never")).server_run('. ./.env; echo "$UPSTREAM"', background=True)
    assert MASK.fullmatch((await (await open_engine()).server_job(job.job_id, "wait")).result.strip())


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16-le"),
        lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
        lambda text: text.encode("utf-32"),
        lambda text: text.replace("\n", " # für später\n").encode("cp1252"),
        lambda text: text.replace("\n", "==\n").encode(),
        lambda text: ("\t export  " + text).encode(),
    ],
    ids=["mark", "utf-16", "no mark", "big-endian", "utf-32", "cp1252", "padded", "indented"],
)
async def test_a_search_masks_values_however_their_file_was_saved(keep, work, saved):
    secret = made_up_secret()
    (work / ".env").write_bytes(saved(f"NAME={secret}\n"))
    for command in ("grep -rah N . | cut -d= -f2", "grep -ra N ."):
        shown = (await keep.server_run(command)).result.replace("\0", "")
        assert MASK.search(shown) and secret[2:10] not in shown


@pytest.mark.parametrize("secret", ["q", made_up_secret()], ids=["short", "long"])
@pytest.mark.parametrize(
    "command",
    [
        "sudo -u db psql -c \"ALTER USER app PASSWORD '@@'\"",
        "docker exec db psql -c \"ALTER USER app PASSWORD '@@'\"",
        "echo 'app:@@' 2>errors | chpasswd",
        "printf '%s:%s' app '@@' | sudo chpasswd",
        "chpasswd <<EOF\napp:@@\nEOF",
    ],
)
async def test_a_password_in_a_command_is_in_no_part_of_its_preview_or_record(open_engine, state, command, secret):
    keep = await open_engine(ask="changes", hosts={"local": {"groups": ["all"]}})
    for host in ("local", "@all"):
        preview = (await keep.server_run(command.replace("@@", secret), host)).preview
        said = preview + "\n".join(str(value) for event in audit_events(state) for value in event.values())
        assert "[REDACTED:password]" in preview
        assert not any(form in said for form in (f"'{secret}'", f"app:{secret}", f"app {secret}"))


async def test_a_preview_and_its_record_show_all_of_the_code(open_engine, state):
    command = "sed -i 's/^DB_PASSWORD=.*/DB_PASSWORD=$NEW/;/^PORT/d' conf"
    preview = (await (await open_engine(ask="changes")).server_run(command)).preview
    assert command in preview and not MASK.search(preview + json.dumps(audit_events(state)))


async def test_the_agents_own_test_data_comes_back_to_it_but_stays_out_of_the_log(keep, work, state):
    one, two, three = (made_up_secret() for _ in range(3))
    await keep.server_file_write("test_a.py", f'password = "{one}"\nsecret = "x"\n')
    await keep.server_file_edit("test_a.py", '"x"', f'"{two}"')
    await keep.server_run(f"cat >>test_a.py <<'EOF'\napi_key = \"{three}\"\nEOF")
    source = (work / "test_a.py").read_text()
    assert (await keep.server_run("cat test_a.py")).result == source
    assert not MASK.search((await keep.server_file_read("test_a.py")).result)
    assert not any(secret in json.dumps(audit_events(state)) for secret in (one, two, three))


@pytest.mark.parametrize("exempt", ["{work}/demo/.env", "demo/.env", "{work}/demo", "./demo/*"])
async def test_an_exemption_holds_however_the_path_is_written(open_engine, work, exempt):
    (work / "demo").mkdir()
    (work / "demo/.env").write_text("PORT=80\n")
    (work / ".env").write_text("PORT=81\n")
    table = {"credential_exempt": [exempt.format(work=work)], "stacks": str(work / "demo")}
    keep = await open_engine(hosts={"local": table})
    for path in (".env", "./.env", "../demo/.env", f"{work}/demo/.env"):
        assert "PORT=80" in (await keep.server_file_read(path)).result
        assert "PORT=80" in (await keep.server_run(f"cat {path}")).result
    for command in ("cat ../.env", f"ssh other cat {work}/demo/.env"):
        with pytest.raises(Refused, match="server_env"):
            await keep.server_run(command)


@pytest.mark.parametrize("place", ["ssh"], indirect=True)
async def test_one_hosts_exemption_is_not_anothers(open_engine, place):
    place.sh("echo PORT=80 >.env")
    keep = await open_engine(hosts={"remote": place.config["hosts"]["remote"] | {"credential_exempt": [".env"]}})
    assert "PORT=80" in (await keep.server_file_read(f"{place.folder}/.env", "remote")).result
    with pytest.raises(Refused, match="server_env"):
        await keep.server_file_read(f"{place.folder}/.env", "local")


@pytest.mark.parametrize(
    ("path", "way"),
    [
        (".env", "server_env"),
        (".ssh/authorized_keys", "ssh-keygen -lf"),
        ("site.key", "certificate"),
        (".kube/config", "kubectl config view"),
        ("/etc/shadow", "passwd -S"),
    ],
)
async def test_a_refusal_names_what_works(keep, work, path, way):
    (work / ".env").write_text("a")
    for attempt in (keep.server_run(f"cat {path}"), keep.server_file_read(path), keep.server_file_edit(path, "a", "b")):
        with pytest.raises(Refused, match=way):
            await attempt


@pytest.mark.parametrize("command", [command for text in INSTEAD.values() for command in text.split("`")[1::2]])
def test_what_a_refusal_suggests_is_not_refused(command):
    assert classify(command).risk is not Risk.BLOCKED


@pytest.fixture
def store(work, monkeypatch):
    """Stands in for kubectl and aws: each prints the file `answer`, and complains."""
    (work / "bin").mkdir()
    for name in ("kubectl", "aws"):
        (work / "bin" / name).write_text("#!/bin/sh\necho 'the server is slow' >&2; cat answer\n")
        (work / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{work}/bin:{os.environ['PATH']}")
    return work / "answer"


@pytest.mark.parametrize(
    ("command", "answer"),
    [
        ("kubectl get secret db -o yaml", "apiVersion: v1\ndata:\n  url: @@\nkind: Secret\nmetadata:\n  name: db\n"),
        ("kubectl get secret db -o jsonpath={.data.url} | tr -d x", "@@"),
        ("kubectl get secret db -o jsonpath={.data.url} 2>&1 | tee copy | tail -n 1", "@@\n"),
        ("aws secretsmanager get-secret-value --secret-id db", '{\n  "Name": "db",\n  "SecretString": "@@",\n}\n'),
        ('T=$(aws ecr get-login-password); echo "$T"', "@@\n"),
    ],
)
async def test_a_secret_store_asks_and_then_shows_no_value(store, open_engine, state, command, answer):
    store.write_text(answer.replace("@@", "plainword="))
    done = await confirmed((await open_engine()).server_run, command)
    assert MASK.sub("@@", done.result).startswith(answer) and "every value" in done.note
    assert "2>&1" in command or "the server is slow" in done.result
    assert "plainword" not in json.dumps(audit_events(state))


@pytest.mark.parametrize(
    "command", ["T=$(aws ecr get-login-password) sh app", "aws ecr get-login-password >saved && sh app"]
)
async def test_a_program_that_only_uses_a_stored_secret_is_heard(store, open_engine, work, command):
    store.write_text("plainword\n")
    (work / "app").write_text("echo all went well")
    assert "all went well" in (await (await open_engine(ask="never")).server_run(command)).result


async def test_the_usual_file_is_known_before_a_program_loads_it_by_itself(keep, work):
    (work / ".env").write_text(f"API_KEY={made_up_secret()}\nDB_PASSWORD=myshop\nDB_NAME=myshop_development\n")
    (work / "app").write_text('. ./.env; echo "$API_KEY $DB_PASSWORD $DB_NAME"')
    assert (await keep.server_run("sh app")).result == "[REDACTED:secret] myshop myshop_development\n"


async def test_a_command_is_masked_before_it_is_shortened(open_engine):
    keep, secret = await open_engine(ask="changes"), made_up_secret()
    for width in range(0, 280, 14):
        preview = (await keep.server_run(f"app {'a' * width} -c \"ALTER USER app PASSWORD '{secret}'\"")).preview
        assert secret[:4] not in preview

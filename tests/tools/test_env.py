import codecs
import io
import json
import os
import random
import re
import subprocess

import pytest
from dotenv import dotenv_values

from shellkeep import InvalidRequest, Refused
from shellkeep.content.dotenv import Dotenv, compare
from tests.support.agent import audit_events, confirmed, connect, engine, environment, made_up_secret


@pytest.fixture
async def keep(open_engine):
    return await open_engine(ask="never")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("# top\nA=1\nK=old\nB=2", "# top\nA=1\nK=new\nB=2"),
        ("export  K='old' # why\r\nB=2\r\n", "export  K='new' # why\r\nB=2\r\n"),
        ('\ufeffK="o \\" #ld"\t#why\n', '\ufeffK="new"\t#why\n'),
        ("  K = old one  # why\n", "  K = new  # why\n"),
        ("K= # why\n", "K=new # why\n"),
        ("K=o#ld\r", "K=new\r"),
        ('K="one\nK=two"\nB=2\n', 'K="new"\nB=2\n'),
        ('A="one\nK=two"\n#K=3\nKK=4', 'A="one\nK=two"\n#K=3\nKK=4\nK=new\n'),
        ("K='it'\\''s'\nB='2'\n", "K='new'\nB='2'\n"),
        ('K="open\nB="2"\n', 'K=new\nB="2"\n'),
        ("K=1\nK=2\n", "K=new\nK=new\n"),
        ("export A=1\r\n", "export A=1\r\nexport K=new\r\n"),
        ("", "K=new\n"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_only_the_value_changes(before, after, encoding):
    mark = codecs.BOM_UTF16_LE if encoding != "utf-8" and before[:1] != "\ufeff" else b""
    assert Dotenv(mark + before.encode(encoding)).with_value("K", "new") == mark + after.encode(encoding)


def test_unsetting_takes_every_line_of_the_key_and_no_comment():
    data = codecs.BOM_UTF8 + b"K=1\r\nA=\xe9\r\nexport K='2\r\n3' # why\r\nK=4"
    assert Dotenv(data).without("K") == codecs.BOM_UTF8 + b"A=\xe9\r\n# why\r\n"


def test_two_versions_are_compared_by_key():
    assert compare(b"A=1\nB=2\nC=3\n", b"A=1\nB=4\nD=5\n").split("\n")[1:] == ["-C", "~B", "+D"]


def awkward_file():
    """Random values, each set over every kind of line, and how many were refused."""
    rng, values, lines = random.Random(1), {}, []
    for number in range(900):
        value = "".join(rng.choices([*" \t\\'\"$`#{}()~!*=:&;<n0é", "$HOME", "a", "b"], k=rng.randrange(6)))
        key, line = f"K{number}", rng.choice(["{}=x", "{}='x' # c", 'export {}="x"', "{}= # c"])
        try:
            lines.append(Dotenv(line.format(key).encode() + b"\n").with_value(key, value))
        except InvalidRequest:
            continue
        values[key] = value
    assert len(values) > 800
    return b"".join(lines), values


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_a_value_is_the_same_text_to_a_shell_and_to_python_dotenv(tmp_path, shell):
    data, values = awkward_file()
    (tmp_path / ".env").write_bytes(data)
    shown = subprocess.check_output([shell, "-c", "set -a; . ./.env; env -0"], cwd=tmp_path).decode()
    assert dict(entry.split("=", 1) for entry in shown.split("\0") if re.match(r"K\d", entry)) == values
    assert dotenv_values(stream=io.StringIO(data.decode())) == values
    assert list(Dotenv(data).values) == list(values) and not Dotenv(data).unclear


def test_a_value_is_the_same_text_to_compose(tmp_path, compose):
    data, values = awkward_file()
    (tmp_path / "app.env").write_bytes(data)
    (tmp_path / "compose.yaml").write_text("services: {app: {image: none, env_file: app.env}}")
    command = [*compose.program.split(), "compose", "-p", "app", "config", "--format", "json"]
    found = json.loads(subprocess.check_output(command, cwd=tmp_path))["services"]["app"]["environment"]
    assert {key: value.replace("$$", "$") for key, value in found.items()} == values


async def test_a_listing_shows_only_what_is_plainly_no_secret(keep, work):
    secret = made_up_secret()
    lines = ["PORT=8080", "DEBUG='true'", "PIN=1234", "DB_PASSWORD=true", f"API_PORT={secret}", "EMPTY=", secret]
    (work / ".env").write_text("\n".join([*lines, f"{secret}==", f'KEY="a\nB{secret}=1"']))
    assert (await keep.server_env(".env")).result.split("\n") == [
        *(
            "PORT=8080",
            "DEBUG=true",
            "PIN is set",
            "DB_PASSWORD is set",
            "API_PORT is set",
            "EMPTY is empty",
            "KEY is set",
        ),
        "[Not KEY=value, or with an unclosed quote: line 7, 8.]",
    ]


async def test_values_are_managed_unseen_in_every_place(place):
    old, given = made_up_secret(), made_up_secret()
    place.sh(f"printf 'OLD={old}\\r\\nGONE={old}\\r\\n' >.env; chmod 640 .env; ln .env twin")
    where = {"path": f"{place.folder}/.env", "host": place.host, "container": place.container}
    async with engine(place.config) as keep:
        said = [
            await confirmed(keep.server_env, action="set", key="OLD", value=f"{given} $x", **where),
            await confirmed(keep.server_env, action="set", key="NEW", generate=True, **where),
            await confirmed(keep.server_env, action="unset", key="GONE", **where),
            await keep.server_env(**where),
        ]
    first, second = place.sh("cat twin").splitlines()
    assert first == f"OLD='{given} $x'" and re.fullmatch(r"NEW=\w{48}", second)
    assert place.sh("stat -c %a .env") == "640\n" and said[-1].result == "OLD is set\nNEW is set"
    told = str([result.model_dump() for result in said] + audit_events(place.config["state_dir"]))
    assert not any(secret in told for secret in (old, given, second[4:]))


async def test_a_new_file_is_private_and_its_generated_value_stays_masked(tmp_path):
    async with connect(environment(tmp_path, {"ask": "never"})) as agent:
        await agent.call("server_env", path=f"{tmp_path}/.env", action="set", key="SALT", generate=True)
        value = (tmp_path / ".env").read_text().strip().partition("=")[2]
        (tmp_path / "log").write_text(value)
        assert (await agent.call("server_run", command=f"cat {tmp_path}/log"))["result"] == "[REDACTED:secret]"
    assert (tmp_path / ".env").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("path", [".aws/credentials", "id_rsa", "link/.env", "../state/.env"])
async def test_other_credential_files_are_refused(keep, work, path):
    for folder in (".aws", "link"):
        (work / folder).mkdir()
    (work / ".aws/credentials").write_text("a=1\n")
    os.symlink("../.aws/credentials", work / "link/.env")
    for arguments in ({}, {"action": "set", "key": "a", "value": "2"}):
        with pytest.raises(Refused, match="blocked"):
            await keep.server_env(path, **arguments)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"key": "A", "value": "1\nB=2"}, "line break"),
        ({"key": "A", "value": "${HOME}"}, "python-dotenv expands"),
        ({"key": "A", "value": "it's $5"}, "No quoting"),
        ({"key": "A", "value": "é"}, "not UTF-8"),
        ({"key": "A", "value": "[REDACTED:password]"}, "mask"),
        ({"key": "A=1", "value": "1"}, "key is a name"),
        ({"key": "A.B", "value": "1"}, "sh cannot"),
        ({"key": "A"}, "either value or generate"),
        ({"key": "A", "value": "1", "generate": True}, "either value or generate"),
        ({"key": "A", "value": "1", "action": "list"}, 'action="set"'),
        ({"key": "A", "generate": True, "path": "app.conf"}, "any read would show"),
    ],
)
async def test_what_cannot_be_done_is_refused_with_the_reason(keep, work, arguments, complaint):
    (work / ".env").write_bytes(b"A=caf\xe9\n")
    with pytest.raises(InvalidRequest, match=complaint):
        await keep.server_env(**{"path": ".env", "action": "set"} | arguments)
    assert os.listdir(work) == [".env"] and (work / ".env").read_bytes() == b"A=caf\xe9\n"


@pytest.mark.parametrize(
    "lines",
    [
        *("export K=1 OTHER=2", "K='a b'; export other=2", "K=one\\\ntwo", "K=$(echo one\necho two)"),
        *("K='one\ntwo'; A=2", 'K={\n"a": 1\n}', "K=-----BEGIN A-----\nab/cd\n-----END A-----"),
    ],
)
async def test_a_value_whose_end_is_in_doubt_is_left_whole(keep, work, lines):
    (work / ".env").write_text(content := f"FIRST=1\n{lines}\nLAST=1\n")
    for change in ({"action": "set", "value": "new"}, {"action": "unset"}):
        with pytest.raises(InvalidRequest, match="line 2"):
            await keep.server_env(".env", key="K", **change)
    assert (work / ".env").read_text() == content
    assert "Set LAST" in (await keep.server_env(".env", "set", "LAST", "2")).result


@pytest.mark.parametrize("value", ["host=a PORT=1", "-Xmx1g -Da=b", "a;UID=b", "'a B=1'", "a(b", "C:\\a\\"])
def test_an_odd_value_on_a_line_of_its_own_can_be_changed(value):
    assert Dotenv(f"K={value}\nA=1\nunset B\n".encode()).without("K") == b"A=1\nunset B\n"


def test_a_new_key_does_not_join_a_line_that_ends_in_a_backslash():
    data = Dotenv(b"A=one\\\n").with_value("K", "new")
    assert subprocess.check_output(["sh"], input=data + b'echo "$A,$K"') == b"one,new\n"


async def test_a_change_names_the_lines_that_may_defeat_it(keep, work):
    (work / ".env").write_text("A='open\n")
    assert "unclosed quote: line 1" in (await keep.server_env(".env", "set", "K", "new")).result

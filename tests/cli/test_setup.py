import json
import os
import shlex
import sys
import tomllib
from pathlib import Path

import pytest

from shellkeep.cli.setup import CLIENTS, setup
from shellkeep.errors import ShellkeepError
from shellkeep.settings import Settings
from tests.support.agent import made_up_secret


@pytest.fixture(autouse=True)
def program(tmp_path, monkeypatch):
    """Started by a relative path, from a folder whose name needs quoting in every format."""
    for name in [name for name in os.environ if name.startswith(("SHELLKEEP_", "XDG_", "SSH_AUTH_SOCK"))]:
        monkeypatch.delenv(name)
    path = tmp_path / 'it\'s "my" \\ 🐚' / "shellkeep"
    path.parent.mkdir()
    path.touch(0o755)
    monkeypatch.chdir(path.parent)
    monkeypatch.setattr(sys, "argv", ["./shellkeep"])
    return path


def entry(client, text):
    if client == "claude-code":
        words = shlex.split(text)
        end = words.index("--")
        assert words[:3] + words[end - 5 : end] == shlex.split(
            "claude mcp add --transport stdio --scope user shellkeep"
        )
        env = dict(word.split("=", 1) for word in words[4 : end - 5 : 2])
        return {"command": words[end + 1], "args": words[end + 2 :], "env": env}
    if client == "codex":
        return tomllib.loads(text)["mcp_servers"]["shellkeep"]
    return json.loads(text)["servers" if client == "vscode" else "mcpServers"]["shellkeep"]


@pytest.mark.parametrize("client", CLIENTS)
def test_stdout_is_the_configuration_alone(client, program, capsys, monkeypatch):
    monkeypatch.setenv("SHELLKEEP_CONFIG", "my.toml")
    monkeypatch.setenv("SHELLKEEP_HTTP_TOKEN", "hunter2")
    setup(client)
    stdout, stderr = capsys.readouterr()
    server = entry(client, stdout)
    assert (server["command"], server["args"]) == (str(program), [])
    assert server["env"] == {"SHELLKEEP_CONFIG": str(program.parent / "my.toml")}
    assert "Not copied: SHELLKEEP_HTTP_TOKEN" in stderr
    assert "hunter2" not in stdout + stderr


@pytest.mark.parametrize(("client", "key", "seconds"), [("codex", "tool_timeout_sec", 1), ("gemini", "timeout", 1000)])
def test_a_client_waits_out_a_dialog_and_the_longest_command(client, key, seconds, capsys):
    setup(client)
    assert entry(client, capsys.readouterr().out)[key] > 600 * seconds


def test_started_as_a_module_it_names_the_installed_script_or_else_python(program, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["/site-packages/shellkeep/__main__.py"])
    monkeypatch.setattr("sysconfig.get_path", lambda name: str(program.parent))
    setup("cursor")
    assert entry("cursor", capsys.readouterr().out)["command"] == str(program)
    program.unlink()
    setup("cursor")
    server = entry("cursor", capsys.readouterr().out)
    assert [server["command"], *server["args"]] == [sys.executable, "-P", "-m", "shellkeep"]


@pytest.mark.parametrize(
    ("spelling", "client"),
    [
        ("Claude Code", "claude-code"),
        ("CLAUDE_DESKTOP", "claude-desktop"),
        (" VS Code", "vscode"),
        ("gemini-cli", "gemini"),
    ],
)
def test_obvious_spellings_are_understood(spelling, client, capsys):
    setup(spelling)
    first = capsys.readouterr()
    setup(client)
    assert capsys.readouterr() == first


@pytest.mark.parametrize("name", ["emacs", "", "claude"])
def test_an_unclear_client_gets_the_choices(name):
    with pytest.raises(ShellkeepError, match=r"claude-code.*claude-desktop"):
        setup(name)


@pytest.mark.parametrize(
    ("client", "reference"),
    [("gemini", "${%s}"), ("cursor", "${env:%s}"), ("vscode", "${env:%s}"), ("claude-desktop", None), ("codex", None)],
)
def test_the_variables_that_settings_name_are_passed_on_but_never_printed(client, reference, capsys, monkeypatch):
    secret = made_up_secret()
    Path("my.toml").write_text('[hosts.web]\nssh = "me@web"\npassword_env = "WEB_PW"\nsudo_password_env = "WEB_SUDO"\n')
    for name, value in {"SHELLKEEP_CONFIG": "my.toml", "WEB_PW": secret, "SSH_AUTH_SOCK": "/run/agent"}.items():
        monkeypatch.setenv(name, value)
    setup(client)
    stdout, stderr = capsys.readouterr()
    server, names = entry(client, stdout), ["SSH_AUTH_SOCK", "WEB_PW", "WEB_SUDO"]
    assert secret not in stdout + stderr
    if client == "codex":
        assert server["env_vars"] == names
    elif reference:
        assert [server["env"][name] for name in names] == [reference % name for name in names]
    else:
        assert [server["env"][name] for name in names] == ["/run/agent", "", ""]
        assert ("Fill in" in stderr, "60 s" in stderr) == (True, True)


@pytest.mark.parametrize("client", CLIENTS)
def test_for_code_gives_a_workspace_trust_and_the_small_set(client, program, capsys):
    setup(client, purpose="code")
    env = entry(client, capsys.readouterr().out)["env"]
    settings = Settings.load(env)
    assert (settings.workspace, settings.trust_undo, settings.tools) == (program.parent, True, ["code"])
    assert (env["SHELLKEEP_WORKSPACE"] == ".") == (client not in ("claude-desktop", "cursor"))


@pytest.mark.parametrize("client", [name for name in CLIENTS if name != "claude-desktop"])
def test_the_http_form_refers_to_the_token(client, capsys, monkeypatch):
    monkeypatch.setenv("SHELLKEEP_HTTP_TOKEN", secret := made_up_secret())
    setup(client, url="https://keep.example.com/mcp")
    stdout, stderr = capsys.readouterr()
    server = shlex.split(stdout) if client == "claude-code" else entry(client, stdout).values()
    assert "https://keep.example.com/mcp" in server
    assert ("SHELLKEEP_HTTP_TOKEN" in stdout, secret in stdout + stderr) == (True, False)


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"purpose": "ops"}, "--for code"),
        ({"http": True}, "Leave --http out"),
        ({"http": True, "purpose": "code"}, "own"),
    ],
)
def test_what_cannot_be_set_up_says_what_can(options, advice):
    with pytest.raises(ShellkeepError, match=advice):
        setup("claude-desktop", **options)


@pytest.mark.parametrize("hook", [True, False])
@pytest.mark.parametrize(("text", "named"), [("ask = [", "my.toml"), ('rules = ["gone.rules"]', "gone.rules")])
def test_settings_that_cannot_be_used_are_named(hook, text, named, capsys, monkeypatch):
    monkeypatch.setenv("SHELLKEEP_CONFIG", "my.toml")
    Path("my.toml").write_text("version = 1")
    setup("gemini", hook=hook)
    sound = capsys.readouterr()
    Path("my.toml").write_text(text)
    setup("gemini", hook=hook)
    stdout, stderr = capsys.readouterr()
    assert (stdout, named in stderr, named in sound.err) == (sound.out, True, False)
    assert ("refuses every command" in stderr) == hook


def test_an_inventorys_hosts_get_the_ssh_agent(capsys, monkeypatch):
    monkeypatch.setenv("SHELLKEEP_CONFIG", "my.toml")
    Path("my.toml").write_text('inventory = "hosts.yml"')
    setup("gemini")
    assert "SSH_AUTH_SOCK" in entry("gemini", capsys.readouterr().out)["env"]

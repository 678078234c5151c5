import pytest

from shellkeep.errors import SettingsError
from shellkeep.settings import Settings

CLEAN = 'ask = "changes"\ndeny = ["git push"]\n[hosts.web]\nssh = "deploy@web"\n'


@pytest.fixture
def load(tmp_path):
    def load(content, **variables):
        path = tmp_path / "config.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Settings.load({"SHELLKEEP_CONFIG": str(path)} | variables)

    return load


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace('"changes"', '" Changes "')
        .replace("ask", "ASK")
        .replace("ssh", "  SSH")
        .replace("hosts", "Hosts"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(load, content):
    assert load(content) == load(CLEAN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("max_session = 3", r"config.toml: unknown key max_session. Did you mean max_sessions"),
        ('ask = "always"', r"config.toml: bad value for ask.*'changes'"),
        ('deny = "rm"', r'bad value for deny.*\["one"'),
        ('deny = ["echo \'open"]', r"bad value for deny.*unclosed"),
        ('[hosts.web]\nssh = "a"\nconfirm_by = "person"', "move it above"),
        ("[hosts.web]\nread_only = true", "hosts.web has no address"),
        ("ask = “changes”", "straight quotes"),
        ('ask = "never"\nAsk = "changes"', "set twice"),
        ("version = 2", "version"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(load, content, message):
    with pytest.raises(SettingsError, match=message):
        load(content)


def test_variables_override_the_file(load):
    settings = load(CLEAN, SHELLKEEP_ASK="never", SHELLKEEP_ALLOW="npm test, make", SHELLKEEP_TOOLS='["docker"]')
    assert (settings.ask, settings.allow, settings.tools) == ("never", ["npm test", "make"], ["docker"])
    with pytest.raises(SettingsError, match="SHELLKEEP_MAX_SESSIONS: bad value"):
        load(CLEAN, SHELLKEEP_MAX_SESSIONS="many")


def test_a_named_file_must_exist(tmp_path):
    with pytest.raises(SettingsError, match="no such file"):
        Settings.load({"SHELLKEEP_CONFIG": str(tmp_path / "missing.toml")})

import subprocess

import pytest

from shellkeep.gate.credentials import Credentials
from shellkeep.output.secrets.credential_files import values_in
from shellkeep.probes.own_files import own_paths

SECRET = """.env app/.env.production .ENV stack.env example.com.env .ssh/id_rsa .ssh/keys/work id_ed25519.bak
    tls/example.com.key default.key privkey.pem ca-key.pem prod.pem a.p12 .aws/credentials .kube/config .netrc
    .git-credentials .docker/config.json gcloud/application_default_credentials.json etc/shadow proc/7/task/8/environ
    .ssh/authorized_keys home/ada/.npmrc .config/shellkeep/config.toml .local/state/shellkeep/audit/1.jsonl"""
ORDINARY = """.env.example .env.local.sample example.env env.py venv/.env/bin/pip .ssh/config .ssh/known_hosts
    .ssh/id_rsa.pub cert.pem fullchain.pem ca.pem public_key.pem etc/apt/vendor.key keyboard.txt credentials.py
    .aws/config app/.npmrc etc/passwd shadow.css src/shellkeep/cli.py"""


def test_credential_files_are_told_from_their_lookalikes():
    credentials = Credentials()
    assert [path for path in SECRET.split() if not credentials.why(path)] == []
    assert [path for path in ORDINARY.split() if credentials.why(path)] == []


def test_the_operator_adds_and_exempts_but_cannot_exempt_our_own(monkeypatch):
    monkeypatch.setenv("SHELLKEEP_CONFIG", "/etc/sk.toml")
    own = own_paths("/var/sk")
    credentials = Credentials(["*.vault", "/srv/**/keys", "~/private/?"], ["/demo", "test.key", "*.toml"], own)
    for path in ("a/b.vault", "/srv/keys/a", "/srv/a/b/keys", "/home/ada/private/x", "/demos/.env", "/var/a/../sk/log"):
        assert credentials.why(path), path
    for path in ("/demo/app/.env", "fixtures/test.key", "/opt/srv/keys", "/var/skip"):
        assert not credentials.why(path), path
    assert credentials.why("/etc/sk.toml")
    assert credentials.is_own("/etc/sk.toml")


def test_only_an_env_file_may_be_created():
    paths = (".env", "notes", ".ssh/authorized_keys", ".kube/config", "/var/sk/.env")
    assert [Credentials(own=["/var/sk"]).may_create(path) for path in paths] == [True, True, False, False, False]


def test_both_searches_match_every_credential_file(tmp_path):
    credentials = Credentials(["*.vault", "deep/[ab]*/token"], own=[tmp_path / "State"])
    paths = [*SECRET.split(), "x.vault", "deep/a1/token", "State/log"]
    for path in paths:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).touch()
    found = subprocess.check_output(["find", ".", *credentials.find_expression()], cwd=tmp_path, text=True).split()
    for path in paths:
        assert f"./{path}" in found
        assert any(hint in f"{tmp_path}/{path}".lower() for hint in credentials.name_hints()), path


@pytest.mark.parametrize(
    "form",
    [
        *("NAME={}", "export NAME='{}' # note", "# NAME={} # old", "NAME = {}\r", "  NAME: {}", '  "NAME": "{}",'),
        *('{{"a":{{"NAME":"{}"}}}}', "machine h login NAME password {}", "https://NAME:{}@host", "h:5432:db:NAME:{}"),
        *('NAME="first\n{}"', "-----BEGIN NAME-----\n{}\n-----END NAME-----", "NAME:{}:19000:0:::"),
    ],
)
def test_values_are_found_without_their_names(form):
    values = set(values_in(form.format("made-up-value-for-a-test")))
    assert "made-up-value-for-a-test" in values
    assert "NAME" not in values

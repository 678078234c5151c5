import subprocess

import pytest

from shellkeep.errors import InvalidRequest, TargetError
from tests.support.fixtures import need
from tests.support.sshd import fingerprint_of, make_key, public_key
from tests.targets.running import run


@pytest.fixture(autouse=True)
def ssh_keygen():
    need("ssh-keygen", "openssh-client")


@pytest.fixture
def known_hosts(client_home):
    return client_home / ".ssh/known_hosts"


@pytest.fixture
def stranger(tmp_path):
    return make_key(tmp_path / "stranger")


async def assert_refused_before_login(target, server, reason):
    logged = len(server.log.read_text())
    with pytest.raises(TargetError, match=reason):
        await run(target, "true")
    assert "authenticating user" not in (log := server.log.read_text()[logged:])
    assert "publickey" not in log


async def test_a_new_host_is_recorded_and_told_once(connect, sshd, tmp_path, known_hosts):
    first = connect(sshd)
    await run(first, "true")
    assert first.fingerprint == sshd.fingerprint
    assert sshd.fingerprint in first.take_notice()
    assert first.take_notice() is None
    assert (tmp_path / "state/known_hosts").read_text().endswith(sshd.known_hosts_line)
    assert not known_hosts.exists()
    second = connect(sshd, strict=True)
    await run(second, "true")
    assert second.take_notice() is None


async def test_a_host_that_cannot_be_recorded_is_refused(connect, sshd, tmp_path):
    (tmp_path / "state").write_text("")
    with pytest.raises(TargetError, match="cannot be recorded"):
        await run(connect(sshd), "true")


async def test_strict_checking_refuses_a_new_host(connect, sshd):
    await assert_refused_before_login(connect(sshd, strict=True), sshd, "strict_host_keys")


async def test_a_changed_key_is_refused_even_with_its_fingerprint(connect, new_sshd, client_home):
    (client_home / ".ssh/config").write_text("StrictHostKeyChecking no\nUserKnownHostsFile none\n")
    server = new_sshd()
    target = connect(server)
    await run(target, "true")
    server.replace_host_key()
    await assert_refused_before_login(target, server, "web1.* has changed.*ssh-keygen -R")
    await assert_refused_before_login(connect(server, fingerprint=server.fingerprint), server, "has changed")


@pytest.mark.parametrize("form", ["plain", "hashed", "wildcard", "list", "windows", "among junk"])
async def test_every_form_of_the_users_file_counts(connect, sshd, known_hosts, stranger, form):
    def write(key):
        names = {"wildcard": f"[127.0.0.?]:{sshd.port},!other", "list": f"other,[127.0.0.1]:{sshd.port}"}
        line = f"{names.get(form, f'[127.0.0.1]:{sshd.port}')}\t{public_key(key)} é comment".encode()
        junk = b"junk\n@what a b\n|1|x ssh-ed25519 AAAA\n\xff\xfe\n# note\n"
        known_hosts.write_bytes(
            {"windows": b"\xef\xbb\xbf%s\r\n", "among junk": junk + b"%s"}.get(form, b"%s\n") % line
        )
        if form == "hashed":
            subprocess.run(["ssh-keygen", "-Hf", known_hosts], check=True, capture_output=True)

    write(sshd.host_key)
    assert (await run(connect(sshd, strict=True), "true")).code == 0
    write(stranger)
    await assert_refused_before_login(connect(sshd), sshd, "has changed")


async def test_the_users_file_overrules_ours(connect, sshd, known_hosts, stranger):
    await run(connect(sshd), "true")
    known_hosts.write_text(f"[127.0.0.1]:{sshd.port} {public_key(stranger)}\n")
    await assert_refused_before_login(connect(sshd), sshd, "has changed")


async def test_another_key_on_port_22_is_not_a_change(connect, sshd, known_hosts, stranger):
    known_hosts.write_text(f"127.0.0.1 {public_key(stranger)}\n")
    target = connect(sshd)
    await run(target, "true")
    assert "New host" in target.take_notice()


async def test_the_config_may_name_the_file_and_the_entry(connect, sshd, client_home):
    (client_home / ".ssh/config").write_text("UserKnownHostsFile %d/hosts\nHostKeyAlias box\n")
    (client_home / "hosts").write_text(f"box {public_key(sshd.host_key)}\n")
    assert (await run(connect(sshd, strict=True), "true")).code == 0


async def test_a_revoked_key_is_refused(connect, sshd, known_hosts):
    known_hosts.write_text(f"{sshd.known_hosts_line}@revoked * {public_key(sshd.host_key)}\n")
    await assert_refused_before_login(connect(sshd, fingerprint=sshd.fingerprint), sshd, "revoked")


async def test_a_certificate_counts_only_from_a_trusted_authority(connect, new_sshd, known_hosts, stranger, tmp_path):
    authority, key = make_key(tmp_path / "authority"), make_key(tmp_path / "host")
    subprocess.run(["ssh-keygen", "-qhs", authority, "-I", "id", "-n", "127.0.0.1", f"{key}.pub"], check=True)
    server = new_sshd(HostKey=key, HostCertificate=f"{key}-cert.pub")
    known_hosts.write_text(f"@cert-authority * {public_key(authority)}\n")
    assert (await run(connect(server, strict=True), "true")).code == 0
    known_hosts.write_text(f"@cert-authority * {public_key(stranger)}\n")
    await assert_refused_before_login(connect(server, strict=True), server, "unknown")
    assert (await run(connect(server), "true")).code == 0


async def test_any_of_a_hosts_keys_may_be_the_known_or_pinned_one(connect, new_sshd, known_hosts, tmp_path):
    keys = [make_key(tmp_path / kind, kind) for kind in ("ed25519", "ecdsa", "rsa")]
    server = new_sshd(HostKey=keys)
    for key in keys:
        known_hosts.write_text(f"[127.0.0.1]:{server.port} {public_key(key)}\n")
        assert (await run(connect(server, strict=True), "true")).code == 0
    known_hosts.unlink()
    pinned = connect(server, strict=True, fingerprint=fingerprint_of(keys[2]))
    await run(pinned, "true")
    assert pinned.fingerprint == fingerprint_of(keys[2])


async def test_a_pin_of_another_kind_than_the_known_key_names_the_one_to_pin(connect, new_sshd, known_hosts, tmp_path):
    known, pinned = make_key(tmp_path / "known"), make_key(tmp_path / "pinned", "ecdsa")
    server = new_sshd(HostKey=[known, pinned])
    known_hosts.write_text(f"[127.0.0.1]:{server.port} {public_key(known)}\n")
    with pytest.raises(TargetError, match=fingerprint_of(known).replace("+", r"\+")):
        await run(connect(server, fingerprint=fingerprint_of(pinned)), "true")


async def test_a_key_of_another_kind_is_a_change(connect, sshd, known_hosts, tmp_path):
    known_hosts.write_text(f"[127.0.0.1]:{sshd.port} {public_key(make_key(tmp_path / 'key', 'ecdsa'))}\n")
    await assert_refused_before_login(connect(sshd), sshd, "has changed")


async def test_a_wrong_fingerprint_is_refused_even_for_a_known_host(connect, sshd, known_hosts, stranger):
    known_hosts.write_text(sshd.known_hosts_line)
    await assert_refused_before_login(connect(sshd, fingerprint=fingerprint_of(stranger)), sshd, "does not match")


async def test_a_fingerprint_may_be_pasted_loosely_but_must_be_one(connect, sshd):
    for text in (f"256 {sshd.fingerprint} no comment (ED25519)", sshd.fingerprint.removeprefix("SHA256:") + "="):
        assert (await run(connect(sshd, fingerprint=text), "true")).code == 0
    with pytest.raises(InvalidRequest, match="not a host key fingerprint"):
        await run(connect(sshd, fingerprint="any"), "true")


async def test_keys_can_be_exchanged_again(connect, new_sshd):
    done = await run(connect(new_sshd(RekeyLimit="100K")), "head", "-c", "2000000", "/dev/zero")
    assert (done.code, len(done.stdout)) == (0, 2_000_000)

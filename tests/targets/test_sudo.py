import pytest

from shellkeep.errors import InvalidRequest, TargetError
from shellkeep.targets.base import TerminalSize
from shellkeep.targets.docker import DockerTarget
from shellkeep.targets.local import LocalTarget
from shellkeep.targets.secret import Secret
from shellkeep.targets.sudo import SudoTarget
from tests.support.docker import SUDOS
from tests.support.fixtures import required
from tests.targets.running import finish, read_until, run, sh


@pytest.fixture(scope="module", params=SUDOS)
def debian_container(docker_engine, request):
    with required():
        container = docker_engine.run_debian(sudo=request.param)
    with container:
        assert container.sh("sudo --version 2>&1").lower().split()[0] == request.param
        yield container


def login(container, user, *variables):
    target = DockerTarget(LocalTarget(), container.name, program=container.engine.program, user=user)
    spawn = target.spawn
    target.spawn = lambda argv: spawn(["env", *variables, *argv])
    return target


@pytest.mark.parametrize(("user", "has_password"), [("nopass", False), ("nopass", True), ("withpass", True)])
async def test_root_gets_the_input_and_never_the_password(debian_container, user, has_password):
    target = SudoTarget(login(debian_container, user), Secret(debian_container.password) if has_password else None)
    assert await sh(target, 'id -u; echo "$HOME"; cat', stdin=b"one\ntwo") == (0, b"0\n/root\none\ntwo", b"")


async def test_the_password_is_fetched_only_when_sudo_asks(debian_container):
    broken = Secret.from_env("NOT_SET", environ={})
    assert (await run(SudoTarget(login(debian_container, "nopass"), broken), "true")).code == 0
    with pytest.raises(TargetError, match="NOT_SET is not set"):
        await run(SudoTarget(login(debian_container, "withpass"), broken), "true")


async def test_the_password_is_in_no_argv_or_environment(debian_container):
    target = SudoTarget(login(debian_container, "withpass"), Secret(debian_container.password))
    process = await target.spawn(["sh", "-c", "env; echo up; cat"])
    seen = (await read_until(process.stdout, b"up\n")).decode() + debian_container.sh("ps axeww")
    await finish(process)
    assert "sudo -k -S" in seen
    assert debian_container.password not in seen


@pytest.mark.parametrize(
    ("user", "password", "reason"),
    [
        ("withpass", "guess", "rejected the password as wrong"),
        ("withpass", None, "needs a password, and none is set"),
        ("withpass", "{right}\nid", "not one line"),
        ("nosudo", "{right}", "not allowed to run a shell with sudo"),
    ],
)
async def test_each_refusal_has_its_own_message_in_any_language(debian_container, user, password, reason):
    secret = password and Secret(password.format(right=debian_container.password))
    with pytest.raises(TargetError, match=reason) as refusal:
        await run(SudoTarget(login(debian_container, user, "LC_ALL=C.UTF-8", "LANGUAGE=de"), secret), "true")
    assert debian_container.password not in str(refusal.value)


@pytest.mark.parametrize(("variables", "expected"), [((), b"unset\n"), (("LC_ALL=C.UTF-8",), b"C.UTF-8\n")])
async def test_the_program_keeps_the_users_locale(debian_container, variables, expected):
    done = await sh(SudoTarget(login(debian_container, "nopass", *variables)), 'echo "${LC_ALL-unset}"')
    assert done.stdout == expected


async def test_sudoers_options_are_met(docker_engine):
    with docker_engine.run_debian() as container:
        container.sh("""cat >/etc/sudoers.d/more <<END
Defaults:withpass timestamp_type=global, lecture=always, pwfeedback
Defaults:nopass requiretty
END""")
        user = login(container, "withpass")
        assert await run(SudoTarget(user, Secret(container.password)), "id", "-u") == (0, b"0\n", b"")
        assert (await run(user, "sudo", "-n", "true")).code == 1, "a ticket was left behind"
        with pytest.raises(TargetError, match="requiretty"):
            await run(SudoTarget(login(container, "nopass")), "true")


async def test_root_needs_no_sudo_and_others_do(busybox_container):
    assert await run(SudoTarget(login(busybox_container, "root")), "cat", stdin=b"in") == (0, b"in", b"")
    with pytest.raises(TargetError, match="sudo is not installed"):
        await run(SudoTarget(login(busybox_container, "app")), "true")


async def test_a_terminal_is_refused():
    with pytest.raises(InvalidRequest, match="terminal"):
        await SudoTarget(LocalTarget()).spawn(["true"], terminal=TerminalSize(24, 80))

"""Development inside the sandbox, against servers, sockets and caches that the test itself sets up."""

import contextlib
import errno
import http.server
import os
import shutil
import socket
import threading
from pathlib import Path

import pip
import pytest

from shellkeep import Settings
from shellkeep.errors import SettingsError
from shellkeep.targets.base import run_to_end
from shellkeep.targets.sandbox.filter import PROCESSORS
from tests.support.agent import connect, environment
from tests.support.fixtures import need
from tests.targets.sandbox.sites import GIT, everywhere, finish, python, run, until

as_any_user = pytest.mark.parametrize("site", ["local", "unprivileged"], indirect=True)
LISTEN = """from socket import *
held = [create_server(('127.0.0.1', 8123))]
for address in ('app.sock', '/tmp/app.sock', '\\0%s'):
    held.append(socket(AF_UNIX)); held[-1].bind(address); held[-1].listen()
print('up', flush=True); input()"""


@contextlib.contextmanager
def web_server(address="127.0.0.1", files=None):
    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            server.seen.append((self.path, self.headers["Host"]))
            body = b"served " + self.rfile.read(int(self.headers.get("Content-Length", 0)))
            body = (files / self.path[1:]).read_bytes() if files else body
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))

        do_POST = do_GET

    with http.server.ThreadingHTTPServer((address, 0), Handler) as server:
        server.seen, server.endpoint = [], f"{address}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


def connecting(*addresses, kind="SOCK_STREAM"):
    return [python(f"from socket import *; socket(AF_UNIX, {kind}).connect({address!r})") for address in addresses]


async def attempted(target, attempts):
    """Whether each works. `echo` would garble an attempt's backslashes."""
    script = "\n".join(f"({attempt}) >/dev/null 2>&1; echo $?" for attempt in attempts)
    return [code == "0" for code in (await run(target, script))[1].split()]


@everywhere
@pytest.mark.parametrize("network", [False, True])
async def test_its_processes_share_a_loopback_and_sockets_that_no_other_sandbox_reaches(site, network):
    sandbox, other = await site.open(network=network), await site.open(network=network)
    listen = LISTEN.replace("8123", "0") if network else LISTEN
    server = await sandbox.spawn(["python3", "-c", listen % site.top.name])
    await until(server, b"up")
    attempts = connecting("app.sock", f"{site.workspace}/app.sock", "/tmp/app.sock", f"\0{site.top.name}")
    attempts += [] if network else [python("import socket; socket.create_connection(('localhost', 8123))")]
    assert await attempted(sandbox, attempts) == [True] * len(attempts)
    assert await attempted(other, attempts) == [False] * len(attempts)
    await server.write(b"\n")
    await finish(server)
    assert "ConnectionRefusedError" in (await run(sandbox, attempts[0]))[1]


@as_any_user
@pytest.mark.parametrize("network", [False, True])
async def test_an_outside_socket_is_out_of_reach_even_in_the_workspace(site, network):
    sandbox, name = await site.open(network=network), f"\0{site.top.name}"
    with contextlib.ExitStack() as stack:
        for address in (f"{site.workspace}/late.sock", f"{site.top}/agent", name):
            server = stack.enter_context(socket.socket(socket.AF_UNIX))
            server.bind(address)
            server.listen()
            if address != name:
                os.chmod(address, 0o777)
        await site.outside("ln -s ../agent link")
        same_name = f"own = socket(AF_UNIX, SOCK_SEQPACKET); own.bind({name!r}); own.listen()"
        attempts = [f"cd {site.workspace}; {each}" for each in connecting("late.sock", "link", name)]
        attempts.append(python(f"from socket import *; {same_name}; socket(AF_UNIX).connect({name!r})"))
        assert await attempted(site.inner, attempts) == [True] * 4
        assert await attempted(sandbox, attempts) == [False] * 4


async def test_no_filter_of_its_own_can_answer_in_the_keepers_place(site):
    seccomp = PROCESSORS[os.uname().machine].seccomp
    ask = f"import ctypes as c; c.CDLL(None, use_errno=True).syscall({seccomp}, 1, %d, None); print(c.get_errno())"
    answers = await run(await site.open(), f"{python(ask % 8)}; {python(ask % 0)}")
    assert answers == (0, f"{errno.EPERM}\n{errno.EFAULT}\n")


async def test_pythons_forkserver_works(site):
    (site.workspace / "pool.py").write_text(
        "import multiprocessing\nif __name__ == '__main__':\n"
        "    with multiprocessing.get_context('forkserver').Pool(1) as pool: print(pool.map(abs, [-1]))"
    )
    assert await run(await site.open(), "python3 pool.py") == (0, "[1]\n")


async def test_a_program_starts_with_the_usual_signals_and_no_more_descriptors(site):
    look = "grep SigIgn /proc/self/status; ls /proc/self/fd; echo ${LC_CTYPE-unset}"
    assert await run(await site.open(), look) == await run(site.inner, look)


async def test_without_python_it_has_no_unix_sockets_and_says_so(site, monkeypatch):
    monkeypatch.setattr("shellkeep.targets.sandbox.sharing._TRIAL", "raise SystemExit('too old')")
    with web_server() as allowed:
        sandbox = await site.open(hosts=[allowed.endpoint])
        attempts = [python("import socket; socket.socket(socket.AF_UNIX)"), f"curl {allowed.endpoint}", "touch a"]
        assert await attempted(sandbox, attempts) == [False, False, True]
    assert "too old" in sandbox.causes.shortfall


@everywhere
async def test_named_hosts_are_reached_through_the_proxy_and_no_others(site):
    need("curl", "curl")
    with web_server() as allowed, web_server() as other:
        sandbox = await site.open(hosts=[allowed.endpoint])
        for way in ("", "--proxytunnel"):
            assert await run(sandbox, f"curl -s {way} -d body '{allowed.endpoint}/a?b'") == (0, "served body")
        assert allowed.seen == [("/a?b", allowed.endpoint)] * 2
        refused = [
            f"curl -f {other.endpoint}",
            f"curl -f --proxytunnel {other.endpoint}",
            f"curl -f --noproxy '*' {other.endpoint}",
            f"curl -f --noproxy '*' {allowed.endpoint}",
            f"curl -f -H 'Host: {allowed.endpoint}' http://{allowed.endpoint}@{other.endpoint}",
            f"curl -f --noproxy '' localhost:{other.server_port}",
            f"curl -f {allowed.endpoint} {other.endpoint}",
        ]
        assert await attempted(sandbox, refused) == [False] * len(refused)
        assert other.seen == []


async def test_a_name_without_a_port_opens_every_port_and_leaves_the_sandboxes_own_servers(site):
    with web_server() as outside:
        sandbox = await site.open(hosts=["localhost"])
        own = await sandbox.spawn(
            ["sh", "-c", "echo own >page; python3 -um http.server -b 127.0.0.1 8123 & read _; kill $!"]
        )
        await until(own, b"Serving")
        fetched = await run(sandbox, f"curl -s localhost:{outside.server_port} localhost:8123/page 127.0.0.1:8123/page")
        own.close_stdin()
        await finish(own)
        assert fetched == (0, "served own\nown\n")


@pytest.mark.parametrize(
    "head",
    ["nonsense", "GET / HTTP/1.1", "CONNECT a:b HTTP/1.1", "GET é HTTP/1.1", pytest.param("x" * 200_000, id="long")],
)
async def test_the_proxy_answers_a_bad_request(site, head):
    ask = "import os, socket, sys; link = socket.create_connection(('127.0.0.1', os.environ['HTTP_PROXY'][-5:]))\n"
    ask += "link.sendall(sys.stdin.buffer.read() + b'\\r\\n\\r\\n'); print(link.recv(12).decode())"
    sandbox = await site.open(hosts=["localhost:1"])
    assert (await run_to_end(sandbox, ["python3", "-c", ask], head.encode())).stdout == b"HTTP/1.1 400\n"


def test_sandbox_hosts_are_read_as_typed_or_explained():
    settings = Settings.load({"SHELLKEEP_SANDBOX_HOSTS": " Example.ORG., a.test:0443 ,[::1]:80"})
    assert settings.sandbox_hosts == ["example.org", "a.test:443", "[::1]:80"]
    for entry in ("https://example.org", "*.example.org", "a.test:0", "a.test:70000", "a b"):
        with pytest.raises(SettingsError, match="name or name:port"):
            Settings.load({"SHELLKEEP_SANDBOX_HOSTS": entry})


@everywhere
async def test_caches_can_be_read_and_written_while_the_users_own_stay_as_they_are(site):
    await site.outside("mkdir -p ~/.cache/pip ~/.cargo/registry; echo theirs | tee ~/.cache/pip/a ~/.cargo/registry/a")
    sandbox = await site.open()
    caches = '"$XDG_CACHE_HOME/pip" ~/.cargo/registry "$npm_config_cache"'
    assert await run(sandbox, f'for c in {caches}; do mkdir -p "$c"; echo ours >>"$c/a"; done') == (0, "")
    assert await run(sandbox, f'for c in {caches}; do cat "$c/a"; done') == (0, "theirs\nours\n" * 2 + "ours\n")
    assert await site.outside("cat ~/.cache/pip/a ~/.cargo/registry/a; ls -A ~") == "theirs\ntheirs\n.cache\n.cargo\n"
    assert await run(await site.open(), 'cat "$XDG_CACHE_HOME/pip/a"') == (0, "theirs\n")


PACKAGES = """mkdir -p served/package served/pet-1.dist-info ~/.npm ~/.cache; cd served
echo '{"name": "pet", "version": "1.0.0"}' > package/package.json; tar czf pet.tgz package
printf 'Metadata-Version: 2.1\\nName: pet\\nVersion: 1\\n' > pet-1.dist-info/METADATA; : > pet-1.dist-info/RECORD
printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n' > pet-1.dist-info/WHEEL
python3 -m zipfile -c pet-1-py3-none-any.whl pet-1.dist-info; echo {} > ../package.json"""


async def test_npm_and_pip_install_from_a_named_host_and_leave_the_users_caches_alone(site):
    need("npm", "npm")
    await site.outside(PACKAGES)
    shutil.copytree(Path(pip.__file__).parent, site.workspace / "lib/pip")
    with web_server(files=site.workspace / "served") as server:
        sandbox, url = await site.open(hosts=[server.endpoint]), f"http://{server.endpoint}"
        npm = f"npm install --registry {url} --no-audit --no-update-notifier {url}/pet.tgz"
        code, output = await run(
            sandbox,
            f"{npm} && PYTHONPATH=lib python3 -m pip --isolated install --no-index -t out {url}/pet-1-py3-none-any.whl",
        )
    assert code == 0, output
    assert (await run(sandbox, f"rm -r node_modules && {npm} --offline && ls node_modules/pet out/pet*"))[0] == 0
    assert await site.outside("find ~/.npm ~/.cache -mindepth 1") == ""


async def test_a_cache_that_holds_our_own_files_or_the_workspace_is_not_layered(site):
    await site.outside("mkdir -p ~/.cache/state ~/.npm/project; echo x > ~/.cache/state/log")
    sandbox = await site.open(hidden=["~/.cache/state"], workspace=f"{site.home}/.npm/project")
    attempts = ["cat ~/.cache/state/log", "mv ~/.cache/state ~/.cache/b", 'mkdir -p "$XDG_CACHE_HOME/a"', "touch made"]
    assert await attempted(sandbox, attempts) == [False, False, True, True]
    assert (site.home / ".npm/project/made").exists()


TRACKED = f"""git init -qb main; mkdir fixtures; echo A=1 > fixtures/.env; echo B=sample > .env.ci; echo a > a
git add -A; {GIT} commit -qm first; git checkout -qb side; echo A=2 > fixtures/.env; {GIT} commit -qam second
git checkout -q main; echo B=private > .env.ci; echo C=private > .env"""


@everywhere
async def test_git_works_with_tracked_credential_files_and_shows_nothing_that_it_lacks(site):
    await site.outside(TRACKED)
    sandbox = await site.open()
    work = f"set -e; git status -s; echo b > a; {GIT} stash -q; git stash pop -q; git add -A; {GIT} commit -qm third"
    assert await run(sandbox, f"{work}; {GIT} rebase -q side; cat fixtures/.env .env.ci") == (0, "A=2\nB=sample\n")
    assert await run(sandbox, "git status -s; git mv fixtures moved; cat moved/.env") == (0, "A=2\n")
    assert await attempted(sandbox, ["cat .env", "echo x > .env.ci", "grep -r private ."]) == [False] * 3
    assert await site.outside("git diff --name-only; cat .env.ci") == ".env.ci\nB=private\n"
    await site.outside("echo A=private > moved/.env")
    assert await run(sandbox, "cat moved/.env") == (0, "A=2\n")


async def test_the_sandbox_cannot_uncover_a_file_by_adding_its_name_to_git(site):
    await site.outside("git init -q; echo C=private > .env; ln -s .env .env.link; git add .env.link")
    claim = "git update-index --add --cacheinfo 100644,$(echo guess | git hash-object -w --stdin),.env"
    assert await run(await site.open(), claim) == (0, "")
    assert "private" not in (await run(await site.open(), "cat .env .env.link"))[1]


async def test_a_hidden_file_does_not_wake_a_watcher(site):
    """vite restarts at each such event."""
    need("node", "nodejs")
    await site.outside("echo A=1 > .env; touch last")
    watch = """const fs = require('fs');
    fs.watch('.env', () => console.log('woken')); fs.watch('last', () => process.exit());
    fs.writeFileSync('/dev/null', 'x'); fs.writeFileSync('last', 'x')"""
    assert await finish(await (await site.open()).spawn(["node", "-e", watch])) == (0, "")


async def test_an_agent_runs_a_dev_server_and_learns_why_a_command_failed(site):
    await site.outside("git init -q; echo A=1 > .env; echo page > index.html; echo 'open(\".env\")' > app.py")
    with web_server() as allowed, web_server() as other, web_server("127.0.0.2") as unlisted:
        config = {"ask": "never", "sandbox_hosts": [allowed.endpoint]}
        async with connect(environment(site.top, config, PATH=site.inner.environment["PATH"])) as agent:
            session = await agent.session(workspace=str(site.workspace), sandbox=True)

            async def call(command, **more):
                return await agent.call("session_exec", session_id=session, command=command, **more)

            job = await call("python3 -m http.server -b 127.0.0.1 8123", background=True)
            assert (await agent.call("server_job", job_id=job["job_id"], wait_port=8123))["reason"] == "port"
            assert (await call(f"curl -s 127.0.0.1:8123 {allowed.endpoint}"))["stdout"] == "page\nserved "
            shown = await agent.call("session_terminal", session_id=session, command="curl -s localhost:8123")
            assert shown["screen"] == "page"
            for command, setting in {
                f"curl -sf {other.endpoint}": f"{other.endpoint} listens outside",
                f"curl -sf --noproxy '*' {other.endpoint}": "sandbox_network",
                f"curl -sf https://{unlisted.endpoint}": f"{unlisted.endpoint}. The operator can add that",
                "touch ~/a": "`sandbox`",
                "git config a.b c": "git -c",
                "python3 app.py": "credential_exempt",
            }.items():
                assert setting in (await call(command)).get("note", ""), command
            for command in ("false", "curl -sf --noproxy localhost localhost:8124", "echo Read-only file system"):
                assert "sandbox" not in (await call(command)).get("note", ""), command
            failing = await call("touch ~/a", background=True)
            assert "`sandbox`" in (await agent.call("server_job", job_id=failing["job_id"], action="wait"))["note"]
            await agent.call("session_destroy", session_id=session)
            assert (await agent.call("server_job", job_id=job["job_id"], action="stop"))["reason"] == "stopped"

"""Programs that reach another host or a container."""

import re
from urllib.parse import urlsplit

from shellkeep.gate.analysis.invocation import Invocation
from shellkeep.gate.analysis.paths import PathLog
from shellkeep.gate.analysis.values import Trust, Unknown, after, shape_of
from shellkeep.gate.programs.launchers import run_input
from shellkeep.gate.verdict import Remote, Risk, Use

_HARMLESS_SSH_SETTING = (
    r"(?i)(BatchMode|ConnectTimeout|ConnectionAttempts|StrictHostKeyChecking|ServerAlive\w+|LogLevel|User|Port|HostName"
    r"|Identit\w+|\w+Authentications?|Compression|AddressFamily|RequestTTY|ProxyJump|CheckHostIP)[= ]"
    r"|UserKnownHostsFile[= ]/dev/null$"
)


def _remote(destination: str, user: str | None = None, port: str | None = None) -> Remote:
    """From `[user@]host` or a URL."""
    if "://" in destination:
        try:
            url = urlsplit(destination)
            return Remote(url.hostname or "", user or url.username, _port(port) or url.port)
        except ValueError:
            return Remote(str(destination))
    named, _, host = destination.rpartition("@")
    return Remote(host.strip("[]"), user or named or None, _port(port))


def _port(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() and len(text) < 6 else None


def _reach(call: Invocation, destination: str, *port_flags: str) -> None:
    settings: dict[str, str] = {}
    for setting in call.options.values("-o") if call.name != "rsync" else ():
        key, _, value = re.sub(r"\s*=\s*|\s+", "=", setting.strip(), count=1).partition("=")
        settings.setdefault(key.lower(), value)
        if key.lower().endswith("command"):
            call.run_code(value)
        if not re.match(_HARMLESS_SSH_SETTING, setting):
            call.rate(Risk.CHANGE, f"with -o {key[:80]} is not a known read")
    user = next(iter(call.options.values("-l") if call.name == "ssh" else ()), settings.get("user"))
    remote = _remote(destination, user, next(iter(call.options.values(*port_flags)), settings.get("port")))
    call.remote = Remote(settings.get("hostname", remote.host), remote.user, remote.port)
    if isinstance(destination, Unknown) and "\0" in shape_of(destination).partition(":")[0]:
        call.rate(Risk.CHANGE, "reaches a host that is only known when it runs")


def ssh(call: Invocation) -> None:
    options = call.options
    if not options.operands or options.has("-G", "-V", "-Q"):
        return
    _reach(call, options.operands[0], "-p")
    scope = call.scope.elsewhere(call.remote)
    if options.command:
        call.run_command(scope)
    else:
        run_input(call, scope)


def transfer(call: Invocation) -> None:
    """scp, rsync, sftp and `docker cp`: any operand may be `place:path`, and the last is written."""
    operands = call.options.operands
    is_container = " " in call.name
    call.recursive = True
    for index, operand in enumerate(operands):
        use = Use.WRITE if index == len(operands) - 1 and index else Use.COPY
        if call.risk is Risk.READ:
            use = Use.LIST
        found = re.match(r"\w+://[^/]*|((?:[^/:\[]|\[[^\]/]*\])+):", operand)
        if found or (call.name == "sftp" and not index):
            if not is_container:
                _reach(call, (found[1] or found[0]) if found else operand, "--port" if call.name == "rsync" else "-P")
                call.reach_too(call.remote)
            call.paths.add(operand[found.end() :] if found else "", use, recursive=True, away=True)
        else:
            call.use(operand, use)
    for command in call.options.values("-e", "--rsh") if call.name == "rsync" else ():
        if not re.match(r"ssh( +-[a-zA-Z]( *[\w./~=@:-]+)?)* *$", command) or "command" in command.lower():
            call.run_code(command)
        elif call.remote and (port := re.search(r" -p *(\d+)", command)):
            call.remote = Remote(call.remote.host, call.remote.user, _port(port[1]))


def docker(call: Invocation) -> None:
    hosts = call.options.outer_flags.get("-H", []) + call.options.outer_flags.get("--host", [])
    if not hosts and (call.scope.assigned("DOCKER_HOST") or "DOCKER_HOST" in call.scope.context.variables):
        hosts = [value for value in call.scope.values("DOCKER_HOST") if isinstance(value, str)]
    for host in hosts:
        if isinstance(host, Unknown) and host.trust is not Trust.INHERITED:
            call.rate(Risk.CHANGE, "reaches a host that is only known when it runs")
        if host and not host.startswith(("unix:", "fd:", "npipe:")):
            call.remote = _remote(host if "://" in host else f"tcp://{host}")
            if not host.startswith("ssh:"):
                call.remote = Remote(call.remote.host)


def container_command(call: Invocation) -> None:
    """`docker exec`, `docker run`, `kubectl exec` and the like."""
    options = call.options
    scope = call.scope.elsewhere(call.remote)
    for folder in options.values("-w", "--workdir"):
        scope.change_folder(folder)
    for setting in options.values("-e", "--env") if call.risk is Risk.READ else ():
        name, equals, _ = setting.partition("=")
        call.assign(setting if equals else Unknown(f"{name}=...", Trust.ANY, f"{shape_of(name)}=\0"))
        scope.assign(name, [after(setting, len(name) + 1) if equals else Unknown(name)])
    for entrypoint in options.values("--entrypoint")[-1:]:
        is_split = "compose" in call.name and type(entrypoint) is str  # Compose splits it into words
        options.command = [*(entrypoint.split() if is_split else [entrypoint]), *options.command]
    if options.command and not options.command[0]:
        options.command = options.command[1:]
    if options.command and options.command[0].startswith("-"):
        return  # options for the image's own program
    call.run_command(scope)


def rsync(call: Invocation) -> None:
    options = call.options
    if options.has("-n", "--dry-run", "--list-only") and not options.unlisted:
        call.lower("only shows what it would copy")
    elif any(flag.startswith(("--del", "--remove")) for flag in options.flags):
        call.rate(Risk.DESTRUCTIVE, "deletes files")
        emptied = PathLog(call.scope)
        for destination in options.operands[-1:]:
            emptied.add(destination.rpartition(":")[2], Use.DELETE, recursive=True)
        call.paths.wipes |= emptied.wipes
    transfer(call)

"""Which host `session_create` means, and which of its arguments go together."""

from shellkeep.engine.call import Call
from shellkeep.engine.host import Host
from shellkeep.errors import InvalidRequest
from shellkeep.settings import LOCAL
from shellkeep.targets.kubernetes import PodQuery

_FOR_SSH = {"port", "password", "key_path", "fingerprint"}
_FOR_PODS = {"pod", "namespace", "context"}


def check_combination(call: Call, transport: str) -> None:
    given = _given(call)
    on_this_machine = _is_for_this_machine(call)
    misplaced = {
        "local": _FOR_SSH | _FOR_PODS | {"user", "container"} | (set() if on_this_machine else {"host"}),
        "ssh": _FOR_PODS | {"container"},
        "docker": _FOR_PODS | {"sandbox"} | (_FOR_SSH if on_this_machine else set()),
        "kubernetes": _FOR_SSH | {"user", "sandbox"},
    }[transport] & given
    if misplaced:
        raise InvalidRequest(
            f"{', '.join(sorted(misplaced))} cannot be used with this {transport} session. "
            "Leave it out, or change transport."
        )
    if transport == "docker" and "container" not in given:
        raise InvalidRequest("A docker session needs container. docker_cli with args `ps` lists them.")
    if "as_root" in given and ("sandbox" in given or ("user" in given and on_this_machine and transport == "docker")):
        raise InvalidRequest(f"as_root cannot be used with {'sandbox' if 'sandbox' in given else 'user'}. Keep one.")
    if "workspace" not in given and (needy := sorted(given & {"sandbox", "paths", "checkpoint_ignores"})):
        raise InvalidRequest(f"{', '.join(needy)} needs a workspace. Pass the project's folder as workspace.")
    for name in ("allow", "deny"):
        if rule := next((rule for rule in call.arguments[name] or () if len(rule.split()) != 1), None):
            raise InvalidRequest(f"{name} takes program names, and {rule[:60]!r} is not one. Give a single word each.")


async def session_host(call: Call) -> Host:
    hosts, arguments, given = call.core.hosts, call.arguments, _given(call)
    if arguments["transport"] == "kubernetes":
        if "pod" in given:
            pod, namespace, context, container = (
                (arguments[key] or "").strip() or None for key in ("pod", "namespace", "context", "container")
            )
            pod = (pod or "").removeprefix("pod/")  # as `kubectl get -o name` prints it
            return await hosts.pod(PodQuery(pod, None, namespace, context, container), arguments["host"])
        if not given & _FOR_PODS and (host := await hosts.one(arguments["host"])).pod:
            return host
        raise InvalidRequest("A kubernetes session needs pod, or a host that is one. `kubectl get pods` lists them.")
    if arguments["transport"] != "ssh" and _is_for_this_machine(call):
        return hosts.local
    name, *others = await hosts.names(arguments["host"])
    if others or name == LOCAL:
        raise InvalidRequest("An SSH session needs one host. Pass a configured name, an alias or an address.")
    if not (given & {*_FOR_SSH, "user"}) and not await hosts.is_over_ssh(name):
        return await hosts.one(name)
    login = {key: arguments[key] for key in ("password", "key_path", "fingerprint")}
    return await hosts.ssh(name, arguments["user"], arguments["port"], **login)


def _given(call: Call) -> set[str]:
    return {name for name, value in call.arguments.items() if value not in (None, False, "", [])}


def _is_for_this_machine(call: Call) -> bool:
    return (call.arguments["host"] or LOCAL).strip().lower() == LOCAL

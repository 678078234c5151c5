"""Processes in a pod, through the `kubectl` program of another target."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from shellkeep.errors import InvalidRequest, TargetError
from shellkeep.quoting import join, to_text
from shellkeep.scripts import script
from shellkeep.settings import KUBERNETES_NAME
from shellkeep.targets.base import Completed, Process, Reader, Target, TerminalSize, run_to_end
from shellkeep.targets.docker import program_words
from shellkeep.targets.handshake import Handshake, NotStarted, Wrapped
from shellkeep.targets.local import LocalTarget

LOOKUP_SECS = 15.0
_KILLED = 137
_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
_EXIT_REPORT = re.compile(rb"command terminated with exit code ([0-9]{1,3})\r?\n\Z")
# kubectl logs this when the program has ended with input unread.
_UNSENT_INPUT = re.compile(rb'E\d{4} [\d:.]+ +\d+ v\d\.go:\d+\] "Unhandled Error" err="(?:write |websocket: ).*\n')
_EXIT_REPORT_BYTES = 40

# What kubectl says, and what we make of it.
_FAILURES = (
    (r"kubectl is missing|^env: .*no such file", "kubectl is not installed on {host}. Install it, or set `kubectl`."),
    (
        r"context (was not found|\S+ does not exist)",
        "kubectl on {host} has no context {context}. `kubectl config get-contexts` lists them.",
    ),
    (r"\(Forbidden\)|is forbidden", "The cluster forbids this ({detail}). It takes get, list and exec on pods."),
    (r"Unauthorized|must be logged in|getting credentials", "kubectl on {host} is not logged in ({detail}). Log in."),
    (
        r"executable file.* not found|exec: \S*sh\S*: .*no such file",
        "The {what} has no shell (sh), which this call needs. Name another container of the pod, "
        "or run `kubectl logs`, `kubectl describe` or `kubectl debug` on {host}.",
    ),
    (
        r"container not found|completed pod|not running|in (a )?stopped|CONTAINER_EXITED|does not have a host",
        "The {what} is not running. `kubectl describe pod` may say why.",
    ),
    (
        r"connection to the server|unable to connect|connection refused|no configuration has been provided",
        "kubectl on {host} cannot reach the cluster ({detail}). Check the context, and the network.",
    ),
)


class NoSuchPod(TargetError):
    """The cluster has answered, and has none."""


@dataclass(frozen=True)
class PodQuery:
    """One pod by name, or those that a selector matches. What is left out is kubectl's own default."""

    pod: str | None = None
    selector: str | None = None
    namespace: str | None = None
    context: str | None = None
    container: str | None = None

    def __post_init__(self) -> None:
        for kind in ("pod", "namespace", "container"):
            if (name := getattr(self, kind)) and not re.fullmatch(KUBERNETES_NAME, name):
                raise InvalidRequest(f"{name[:80]!r} is not a {kind}'s name. Use lower case, digits, . and -.")

    def __str__(self) -> str:
        which = f"pod {self.pod}" if self.pod else f"pod that matches {self.selector}"
        return f"{which} in " + (f"namespace {self.namespace}" if self.namespace else "the context's namespace")

    def may_match(self, pod: "Pod") -> bool:
        """Whether it would find this pod if it asked the same cluster."""
        if self.namespace not in (None, pod.namespace):
            return False
        terms = re.findall(r"(?:[^,(]|\([^)]*\))+", self.selector or "")
        return self.pod == pod.name if self.pod else all(_holds(term, pod.labels) for term in terms)


@dataclass(frozen=True)
class Pod:
    """One container of one pod. A pod that is replaced under the same name is another."""

    context: str
    namespace: str
    name: str
    uid: str
    container: str
    containers: tuple[str, ...] = field(default=(), compare=False)
    labels: Mapping[str, str] = field(default_factory=dict, compare=False)
    trouble: str = field(default="", compare=False)
    """Why nothing can run in it now."""

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    def within(self, container: str) -> Self:
        if container not in self.containers:
            choices = ", ".join(self.containers)
            raise TargetError(f"Pod {self} has no container {container[:80]}. Name one of: {choices}.")
        return replace(self, container=container)


async def find_pods(run: Callable[..., Awaitable[Completed]], host: str, program: str, query: PodQuery) -> list[Pod]:
    """The running ones, by name: at least one. `run` runs a script on `host`, where kubectl is."""
    words = [
        query.pod or f"--selector={query.selector}",
        *([f"--namespace={query.namespace}"] if query.namespace else []),
    ]
    kubectl = program_words(program, "kubectl")
    try:
        async with asyncio.timeout(LOOKUP_SECS):
            done = await run(script(__file__, "find_pods"), query.context or "", join(words), *kubectl)
    except TimeoutError:
        raise TargetError(
            f"The cluster did not answer kubectl on {host} within {LOOKUP_SECS:g} s. Check that it is in reach."
        ) from None
    context, _, listing = to_text(done.stdout).partition("\n")
    none = NoSuchPod(f"There is no {query} of context {context}. `kubectl get pods --show-labels` lists them.")
    if done.exit_code and b"(NotFound)" in done.stderr:
        raise none
    if done.exit_code:
        raise TargetError(_explain(NotStarted(done.stderr, done.exit_code), str(query), host, context))
    try:
        answer = json.loads(listing)
        pods = [_read_pod(item, context, query.container) for item in answer.get("items", [answer])]
    except (ValueError, LookupError, AttributeError, TypeError):
        raise TargetError(f"kubectl on {host} printed no list of pods. Check the `kubectl` setting.") from None
    if running := [pod.within(pod.container) for pod in pods if not pod.trouble]:
        return sorted(running, key=lambda pod: pod.name)
    if not pods:
        raise none
    states = ", ".join(f"{pod.name} is {pod.trouble}" for pod in pods[:10])
    raise TargetError(f"The {query} is not running: {states}. `kubectl describe pod` may say why.")


def _read_pod(item: Mapping[str, Any], context: str, container: str | None) -> Pod:
    about, spec, status = item["metadata"], item["spec"], item.get("status", {})
    names = [
        each["name"] for kind in ("containers", "initContainers", "ephemeralContainers") for each in spec.get(kind, ())
    ]
    usual = about.get("annotations", {}).get(_DEFAULT_CONTAINER)
    container = container or (usual if usual in names else names[0])
    kinds = ("containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses")
    states = {each["name"]: each["state"] for kind in kinds for each in status.get(kind, ())}
    state = states.get(container, {})
    if "deletionTimestamp" in about:
        trouble = "Terminating"
    elif "running" in state or container not in names:
        trouble = ""
    else:
        trouble = next((each["reason"] for each in state.values() if "reason" in each), status.get("phase", "Pending"))
    labels = about.get("labels", {})
    return Pod(context, about["namespace"], about["name"], about["uid"], container, tuple(names), labels, trouble)


def _holds(term: str, labels: Mapping[str, str]) -> bool:
    """One term of a label selector. What is not understood holds, so that a host's rules err towards applying."""
    if found := re.fullmatch(r"\s*([\w./-]+)(?:\s*(!=|==?)|\s+(in|notin)\b)\s*\(?([^()]*)\)?\s*", term):
        is_among = labels.get(found[1]) in [value.strip() for value in found[4].split(",")]
        return is_among != ((found[2] or found[3]) in ("!=", "notin"))
    if found := re.fullmatch(r"\s*(!?)\s*([\w./-]+)\s*", term):
        return (found[2] in labels) != bool(found[1])
    return True


def _explain(failure: NotStarted, what: str, host: str, context: str) -> str:
    if failure.stalled:
        return f"The cluster did not answer kubectl on {host} in time. Check that it is in reach."
    if failure.exit_code is None:
        return f"The link to {host} was lost before anything ran in the {what}. Try again."
    message = failure.meaning(_FAILURES) or "kubectl on {host} could not reach the {what} ({detail}). Try it there."
    return message.format(what=what, host=host, context=context, detail=failure.detail)


class PodTarget(Target):
    def __init__(self, inner: Target, pod: Pod, *, program: str = "kubectl", owns_inner: bool = False) -> None:
        self.pod = pod
        self._inner = inner
        self._program = program
        self._owns_inner = owns_inner
        context = [f"--context={pod.context}"] if pod.context else []
        # With `env` in front, a missing program looks the same on every inner target.
        self._kubectl = ["env", *program_words(program, "kubectl"), *context, f"--namespace={pod.namespace}"]
        self.label = f"pod {pod}" + ("" if isinstance(inner, LocalTarget) else f" via {inner.label}")

    def within(self, container: str) -> "PodTarget":
        return PodTarget(self._inner, self.pod.within(container), program=self._program)

    def anew(self) -> "PodTarget":
        inner = self._inner.anew()
        return PodTarget(inner, self.pod, program=self._program, owns_inner=inner is not self._inner)

    def take_notice(self) -> str | None:
        return self._inner.take_notice()

    async def spawn(self, argv: Sequence[str], *, terminal: TerminalSize | None = None) -> Process:
        handshake, pod = Handshake(argv, terminal), self.pod
        options = ["--stdin", "--quiet", *(["--tty"] if terminal else []), f"--container={pod.container}"]
        command = [*self._kubectl, "exec", *options, pod.name, "--", "sh", *handshake.sh_arguments]
        hop = await self._inner.spawn(command, terminal=terminal)
        try:
            # kubectl goes by name. If the name is still this pod's once we are in, we are in this pod.
            process = await handshake.complete(hop, once_there=self._check_identity)
        except NotStarted as failure:
            if "(NotFound)" in failure.noise:
                raise self._gone("is gone") from None
            what = f"container {pod.container} of pod {pod}"
            raise TargetError(_explain(failure, what, self._inner.label, pod.context)) from None
        return _PodProcess(process, self._answers, on_terminal=bool(terminal))

    async def close(self) -> None:
        if self._owns_inner:
            await self._inner.close()

    async def _check_identity(self) -> None:
        asking = ["get", "pod", self.pod.name, "--ignore-not-found", "--output=jsonpath={.metadata.uid}"]
        done = await run_to_end(self._inner, [*self._kubectl, *asking])
        if done.exit_code:
            raise NotStarted(done.stderr, done.exit_code)
        if (uid := to_text(done.stdout).strip()) != self.pod.uid:
            raise self._gone("was replaced by another of the same name" if uid else "is gone")

    def _gone(self, how: str) -> TargetError:
        return TargetError(
            f"Pod {self.pod} {how}, with its files and processes. A session never moves to another pod: "
            "destroy it and create another, or repeat a call that has no session."
        )

    async def _answers(self) -> bool:
        try:
            async with asyncio.timeout(LOOKUP_SECS):
                probe = await self.spawn(["true"])
        except (TargetError, TimeoutError):
            return False
        await probe.close()
        return True


class _PodProcess(Wrapped):
    """Tells the program's exit code from kubectl's own, and from that of a container that went away."""

    def __init__(self, inner: Process, pod_answers: Callable[[], Awaitable[bool]], *, on_terminal: bool) -> None:
        self._last = _WithoutReport(inner.stdout if on_terminal else inner.stderr)
        super().__init__(inner, **{"stdout" if on_terminal else "stderr": self._last})
        self._pod_answers = pod_answers
        self._lost: bool | None = None

    async def wait(self) -> int | None:
        code = await super().wait()
        if self._lost is None:
            if code and self._last.has_ended and self._last.reported != code:
                self._lost = True
            else:
                is_doubtful = code == _KILLED or (code == 1 and not self._last.has_ended)
                self._lost = is_doubtful and not await self._pod_answers()
        return None if self._lost else code


class _WithoutReport:
    """kubectl ends a failed program's stderr with a line of its own. Such a line is held until more follows."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._held = b""
        self._tail = b""
        self.has_ended = False

    @property
    def reported(self) -> int | None:
        return int(found[1]) if (found := _EXIT_REPORT.search(self._tail)) else None

    async def read(self) -> bytes:
        while not self._held or _EXIT_REPORT.match(self._held):
            if not (chunk := await self._reader.read()):
                self.has_ended = True
                return b""
            if not (chunk := _UNSENT_INPUT.sub(b"", chunk)):
                continue
            self._tail = (self._tail + chunk[-_EXIT_REPORT_BYTES:])[-_EXIT_REPORT_BYTES:]
            earlier, self._held = self._held, chunk
            if earlier:
                return earlier
        report = _EXIT_REPORT.search(self._held, max(0, len(self._held) - _EXIT_REPORT_BYTES))
        cut = report.start() if report else len(self._held)
        chunk, self._held = self._held[:cut], self._held[cut:]
        return chunk

"""Which pods a name stands for just now, and whose rules hold in one."""

import asyncio
from collections.abc import Awaitable, Callable
from urllib.parse import parse_qsl

from shellkeep.engine.host import POD_PREFIX, Host
from shellkeep.engine.roster import Roster
from shellkeep.engine.terms import Tables
from shellkeep.errors import InvalidRequest, ShellkeepError
from shellkeep.settings import HostSettings
from shellkeep.targets.kubernetes import NoSuchPod, Pod, PodQuery, find_pods


def query_of(table: HostSettings) -> PodQuery:
    return PodQuery(table.pod, table.selector, table.namespace, table.context, table.container)


def parse_pod_name(text: str) -> tuple[PodQuery, str | None]:
    """The reverse of `Host.locator`, for a pod that no table names: the pod, and where kubectl runs."""
    path, _, more = text.removeprefix(POD_PREFIX).partition("?")
    namespace, _, name = path.rpartition("/")
    given = dict(parse_qsl(more))
    if not name or given.keys() - {"context", "container", "via"}:
        raise InvalidRequest(f"{text[:80]!r} is not a pod. Write {POD_PREFIX}namespace/name.")
    return PodQuery(name, None, namespace or None, given.get("context"), given.get("container")), given.get("via")


class Pods:
    def __init__(self, kubectl_host: Callable[[str | None], Awaitable[Host]]) -> None:
        self._kubectl_host = kubectl_host
        self._last_seen: dict[str, list[Pod]] = {}
        self._is_among: dict[tuple[object, ...], bool] = {}

    async def find(self, gate: Host, program: str, query: PodQuery) -> list[Pod]:
        return await find_pods((await gate.login()).machine.script, gate.name, program, query)

    def news(self, name: str, pods: list[Pod]) -> str | None:
        """How a configured host's pods differ from those that it last stood for."""
        before, self._last_seen[name] = self._last_seen.get(name, pods), pods
        gone = ", ".join(pod.name for pod in before if pod not in pods)
        new = ", ".join(pod.name for pod in pods if pod not in before)
        if gone and new:
            return f"Of {name}, pod {gone} was replaced by the new pod {new}, without its files and processes."
        if gone or new:
            return f"Of {name}, pod {gone} is gone or not running." if gone else f"Of {name}, pod {new} is new."
        return None

    async def tables_for(self, pod: Pod, name: str | None, roster: Roster) -> Tables:
        """Of `name`, and of every other configured host that stands for this pod or for any of its containers."""
        others = {each: roster.tables[each] for each in roster.written if each != name and roster.tables[each].is_pod}
        hold = await asyncio.gather(*(self._stands_for(table, pod) for table in others.values()))
        own = {name: roster.tables[name]} if name and name in roster.tables else {}
        return own | {each: table for (each, table), holds in zip(others.items(), hold, strict=True) if holds}

    async def _stands_for(self, table: HostSettings, pod: Pod) -> bool:
        if not query_of(table).may_match(pod):
            return False
        # Two contexts or bastions may lead to one cluster or to two. Only a pod's uid tells.
        key = pod.uid, table.via, table.kubectl, table.context, table.namespace
        if key not in self._is_among:
            try:
                gate = await self._kubectl_host(table.via)
                query = PodQuery(pod.name, None, table.namespace, table.context)
                (found,) = await self.find(gate, table.kubectl or gate.kubectl, query)
                self._is_among[key] = found.uid == pod.uid
            except NoSuchPod:
                self._is_among[key] = False
            except ShellkeepError:
                self._is_among[key] = True  # in doubt its rules hold
        return self._is_among[key]

"""One preview and one yes for all the hosts of a call."""

import asyncio
from collections.abc import Mapping
from functools import partial
from typing import Any

from shellkeep.engine.action import Judgement
from shellkeep.engine.approving import Matter, get_approval, record_approval, settle_by_grant
from shellkeep.engine.call import Call
from shellkeep.engine.group.participant import Covered, Participant, T
from shellkeep.engine.host import secret_values
from shellkeep.engine.pipeline import Case, decide_on
from shellkeep.errors import Refused
from shellkeep.gate.policy import Allow, Ask, Decision, Refuse
from shellkeep.gate.verdict import Verdict
from shellkeep.quoting import to_bytes, to_text
from shellkeep.requests.request import Request

_EFFECTS_SHOWN = 5


async def approve_together(call: Call, members: list[Participant[T]], outline: Verdict) -> Covered[T]:
    """Returns what stands in for each host's own step of approval."""
    cases = [case for member in members if (case := member.case)]
    going = [case for case in cases if isinstance(case.decision, Allow | Ask)]
    late = [decide_on(member.action, Judgement(outline)) for member in members if not member.examining.done()]
    decisions = [*(case.decision for case in cases), *late]
    verdict = max((case.judgement.verdict for case in going or cases), key=lambda v: v.risk.rank, default=outline)
    call.redactor = call.redactor.joined(case.action.redactor for case in cases)
    environments = (case.action.place.facts.environment for case in cases)
    call.redactor = call.redactor.including(value for each in environments for value in secret_values(each))
    call.redactor = call.redactor.about(members[0].action.commands)
    _share_secrets_of_text(call, members)
    call.judged(verdict)
    refusals = [decision for decision in decisions if isinstance(decision, Refuse)]
    if refusals and len(refusals) == len(decisions):
        raise Refused(refusals[0].reason)
    yes, first = None, members[0].action
    seen = [] if first.alike_everywhere else going
    # Where each name leads is known without a login, so it also binds a host that has not answered.
    whereabouts = [(host.traits, host.terms.wiring) for host in (member.action.route.host for member in members)]
    particulars = whereabouts, [(_host_name(case), case.action.identity) for case in seen]
    names, blocks = sorted(member.name for member in members), _blocks(sorted(seen, key=_host_name))
    subject = names, first.route.traits, first.route.as_root, first.shown, blocks

    def decide_again() -> Decision:
        now = [*(case.decide_again() for case in going), *late]
        granted = (each for each in now if isinstance(each, Allow) and each.grant and Ask() not in now)
        return now[0] if all(isinstance(each, Refuse) for each in now) else next(granted, Ask())

    if Ask() in decisions and (Ask() in late or not await _all_trusted(going)):
        draw_up = partial(_draw_up, call, members, going, verdict)
        asking = [case.subject for case in going if isinstance(case.decision, Ask)]
        yes = await get_approval(call, Matter(verdict.risk, subject, particulars, draw_up, decide_again, asking))
        record_approval(call, yes)
    elif any(isinstance(decision, Allow) and decision.grant for decision in decisions):
        settle_by_grant(call, subject)
    call.record.started(required=False)

    async def covered(case: Case[T]) -> Allow:
        was_shown = first.alike_everywhere or any(case is each for each in seen)
        if yes and was_shown and case.judgement.verdict.risk.rank <= verdict.risk.rank:
            return yes
        raise Refused("On this host it needs an approval of its own, so it did not run. Send it there alone.")

    return covered


def _share_secrets_of_text(call: Call, members: list[Participant[T]]) -> None:
    """Each host's record holds the same text, though perhaps only one host knows it for a secret."""
    first = members[0].action
    text = to_bytes("\n".join([first.shown, *first.commands]))
    if secrets := [to_text(value) for value in call.redactor.known_in(text) if value in text]:
        for member in members:
            member.call.redactor = member.call.redactor.including(secrets)


def _host_name(case: Case[Any]) -> str:
    return case.action.route.host.name


async def _all_trusted(cases: list[Case[Any]]) -> bool:
    asking = [case for case in cases if isinstance(case.decision, Ask)]
    if not all(case.action.route.host.trusts_undo for case in asking):
        return False
    return all(prospect.trusted for prospect in await asyncio.gather(*(case.prospect() for case in asking)))


async def _draw_up(call: Call, members: list[Participant[T]], going: list[Case[Any]], verdict: Verdict) -> Request:
    sample = going[:_EFFECTS_SHOWN]
    effects = [
        f"{case.action.route.host.name}: {case.call.redact_for_others(line)}"
        for case, lines in zip(sample, await asyncio.gather(*(case.effects() for case in sample)), strict=True)
        for line in lines
    ]
    prospects = await asyncio.gather(*(case.prospect() for case in going))
    undos = {*(prospect.undo for prospect in prospects), *("none" for each in members if not each.examining.done())}
    undo = "partial" if len(undos) > 1 else next(iter(undos), "none")
    for case, prospect in list(zip(going, prospects, strict=True))[_EFFECTS_SHOWN:]:
        if prospect.undo != "full" and prospect.lines != prospects[0].lines:
            effects += [
                f"{case.action.route.host.name}: {case.call.redact_for_others(line)}" for line in prospect.lines
            ]
    for member in members:
        if not member.examining.done():
            so = "its user, folder and effects are not shown" if member.action.alike_everywhere else "it is left out"
            effects.append(f"{member.name}: no answer yet, so {so}.")
        elif not member.case:
            effects.append(f"{member.name}: failed just now. {member.examining.exception()}")
        elif isinstance(member.case.decision, Refuse):
            effects.append(f"{member.name}: will not run. {member.case.decision.reason}")
    action, hosts = (going or members)[0].action, ", ".join(member.name for member in members)
    where = {name: ", ".join(dict.fromkeys(case.where[name] for case in going)) for name in ("User", "Folder")}
    where["User"] = where["User"] or ("root (as_root)" if action.route.as_root else "")
    if batch := call.arguments.get("batch"):
        where["Order"] = f"{batch} at a time, stopping at the first failure"
    blocks = {f"Hosts ({len(members)})": hosts, **(action.blocks if action.alike_everywhere else _blocks(going))}
    return Request.about(verdict, hosts, action.shown, where, blocks, effects, call.redact_for_others, undo)


def _blocks(cases: list[Case[Any]]) -> Mapping[str, str | None]:
    """What is the same on all hosts stands once. What is not names its hosts."""
    versions: dict[str, dict[str, list[str]]] = {}
    for case in cases:
        for heading, text in case.action.blocks.items():
            masked = case.call.redact_for_others(text or "")
            versions.setdefault(heading, {}).setdefault(masked, []).append(case.action.route.host.name)
    return {
        heading if len(texts) == 1 else f"{heading} on {', '.join(names)}": text
        for heading, texts in versions.items()
        for text, names in texts.items()
    }

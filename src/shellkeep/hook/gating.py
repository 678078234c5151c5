"""An event's way through the pipeline."""

import asyncio
import os
import re
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from shellkeep.engine.action import Permit
from shellkeep.engine.actions.shell_text import check_text
from shellkeep.engine.approving import get_approval
from shellkeep.engine.call import Call, Caller
from shellkeep.engine.core import Core
from shellkeep.engine.pipeline import Case, carry_out, decide_on, examine
from shellkeep.engine.route import Route
from shellkeep.errors import ConfirmationRequired, Refused, ShellkeepError
from shellkeep.gate.policy import Allow, Refuse
from shellkeep.gate.verdict import Risk
from shellkeep.hook.action import ClientCommand
from shellkeep.hook.digest import load_settings
from shellkeep.hook.events import ShellEvent
from shellkeep.hook.handovers import Handover, Handovers
from shellkeep.hook.reads import NO_FOLDER, READ_SUMMARY
from shellkeep.hook.rulings import IS_READ, NO_OPINION, Ruling
from shellkeep.settings import Settings

_LONGEST_WAIT_SECS = 40
"""For a person's answer. It leaves time to save files before the hook's deadline."""
_PATHS_NAMED = 5
# No event comes between the yes and the command, so there is no later time to save.
_SAVED_NOW = "The copy is made as this is asked. If you edit those files meanwhile, say no and have it sent again."
_CLIENT_SETTINGS = re.compile(r"/\.(?:claude(?!/worktrees/)|codex|gemini|cursor)(?:/|$)|/\.mcp\.json$", re.IGNORECASE)


def rule_on(event: ShellEvent, environ: Mapping[str, str]) -> Ruling:
    settings = load_settings(environ)
    own = {"login_path": False, "reply_within": min(settings.reply_within, _LONGEST_WAIT_SECS)}
    return asyncio.run(_with_engine(event, settings.model_copy(update=own), environ))


async def _with_engine(event: ShellEvent, settings: Settings, environ: Mapping[str, str]) -> Ruling:
    core = Core(settings, environ, approvals_across_runs=True)
    call = Call(core, Caller(client=event.client), "hook", {"command": event.command})
    try:
        return await {"before": _before, "prompt": _at_prompt, "after": _after}[event.moment](call, event)
    except ConfirmationRequired as pending:
        preview = pending.preview.rpartition("\n")[0]
        next_step = (
            f"Show this to the user. If they agree, they run `shellkeep approve {pending.request_id}` in a terminal "
            "of their own, and you then repeat this exact command. Do not do the same by other means."
        )
        return Ruling("deny", f"Shellkeep: {preview}\n{next_step}")
    except ShellkeepError as error:
        if event.moment == "after":
            raise ShellkeepError(call.redact(str(error))) from None
        call.record_failure(error)
        return Ruling("deny", f"Shellkeep: {call.redact(str(error))}")
    finally:
        await core.close()


def _action(call: Call, event: ShellEvent) -> ClientCommand:
    """As if every change asked: then an Allow is Shellkeep's own yes to all of it, which spares the client's prompt."""
    check_text(event.command)
    host, workspace = call.core.hosts.local, call.core.settings.workspace
    # The setting "." comes to the hook's own folder, which may be anywhere.
    project = str(workspace) if workspace and workspace != Path.cwd() else event.project
    return ClientCommand(
        route=Route(host),
        rules=replace(host.rules, operator_ask="changes"),
        folder=os.path.realpath(event.folder or NO_FOLDER),
        text=event.command,
        event=event,
        project=project and os.path.realpath(project),
    )


async def _before(call: Call, event: ShellEvent) -> Ruling:
    ruling: Ruling | None = None

    async def approve(case: Case[Permit]) -> Allow:
        nonlocal ruling
        usual = replace(case.action, rules=case.action.route.host.rules.by_default("destructive"))
        if isinstance(decision := decide_on(usual, case.judgement), Allow):
            ruling = NO_OPINION
            return decision
        if not event.can_ask:
            return await get_approval(call, replace(case.matter, decide=lambda: decide_on(usual, case.judgement)))
        request = await case.request()
        preview = request.text if request.undo == "none" else f"{request.text}\n{_SAVED_NOW}"
        call.record.previewed(preview)
        ruling = Ruling("ask", f"Shellkeep asks: run this?\n{preview}")
        return Allow(previewed=True)

    permit = await carry_out(await examine(call, _action(call, event)), approve)
    if permit.judgement.verdict.risk is Risk.READ:
        call.record.finished(summary=READ_SUMMARY)
        return IS_READ
    if permit.allowed.by == "trust_undo" and (event.is_planning or _steers_client(permit)):
        ruling = NO_OPINION
    ruling = ruling or Ruling("allow", f"Shellkeep: approved by {permit.allowed.by}.")
    handover = Handover(
        call.core.audit.server,
        call.record.number,
        time.time(),
        event.call_id,
        vouched=ruling.kind == "allow",
        asked=ruling.kind == "ask",
        change_id=permit.recording.id if permit.recording else None,
    )
    Handovers(call.core.settings.state_dir).add(event, handover)
    return ruling


def _steers_client(permit: Permit) -> bool:
    """A client's settings can start programs and turn this hook off, which no undo of the file takes back."""
    saving = permit.recording and permit.recording.saving
    return any(map(_CLIENT_SETTINGS.search, saving.roots if saving else ()))


async def _at_prompt(call: Call, event: ShellEvent) -> Ruling:
    """Silence keeps the client's prompt. The event before this one has logged the command."""
    if handover := Handovers(call.core.settings.state_dir).find(event):
        return Ruling("allow") if handover.vouched else NO_OPINION
    match (await examine(call, _action(call, event))).decision:
        case Refuse(reason):
            raise Refused(reason)
        case Allow():
            return Ruling("allow")
    return NO_OPINION


async def _after(call: Call, event: ShellEvent) -> Ruling:
    from shellkeep.engine.undoing.closing import finish

    if not (handover := Handovers(call.core.settings.state_dir).take(event)):
        return NO_OPINION
    call.take_up(handover.server, handover.call, time.time() - handover.time)
    if handover.asked:
        call.record.approved("client")
    try:
        # What goes on in the background has not made its changes yet. Its entry is closed later.
        change = handover.change_id and not event.in_background and await finish(call, handover.change_id)
    finally:
        call.record_end(None if event.in_background else event.exit_code, left_running=event.in_background)
    if not change:
        return NO_OPINION
    paths = ", ".join(change.paths[:_PATHS_NAMED]) + (" and more" if change.count > _PATHS_NAMED else "")
    return Ruling("none", f"Shellkeep recorded a change to {paths}. The user can run `shellkeep undo {change.id}`.")

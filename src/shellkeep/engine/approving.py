"""The pipeline's step that gets a yes: from an earlier answer, or from the client's dialog."""

from collections.abc import Awaitable, Callable

from shellkeep.engine.call import Call, Question
from shellkeep.errors import ConfirmationRequired
from shellkeep.gate.policy import Allow
from shellkeep.gate.verdict import Risk
from shellkeep.requests.approvals import VALID_SECS
from shellkeep.requests.request import Request


async def get_approval(call: Call, risk: Risk, identity: object, draw_up: Callable[[], Awaitable[Request]]) -> Allow:
    """Returns after a yes for exactly this call. Otherwise raises ConfirmationRequired."""
    approvals, confirm_by = call.core.approvals, call.core.settings.confirm_by
    dialog = None if confirm_by == "argument" else call.caller.dialog
    confirmed = call.arguments.get("confirm", False)
    key = approvals.key(call.tool, call.arguments, (risk, identity))
    pending = approvals.find(key)
    by_argument = confirmed and not dialog and confirm_by != "person"
    if pending and (pending.approved or by_argument) and approvals.use(pending):
        return Allow("terminal" if pending.approved else "argument", previewed=True)

    text = (await draw_up()).text
    pending = approvals.add(key, text, approvals.find(key))
    call.record.previewed(text)
    in_terminal = f"a person runs `shellkeep approve {pending.ticket}` in a terminal, and you then repeat this call"
    if dialog:
        with call.clock_stopped():
            accepted = await dialog(Question(pending.ticket, text))
        if accepted and approvals.use(pending):
            return Allow("dialog", previewed=True)
        next_step = (
            "The client's approval dialog gave no yes: it was declined, dismissed or never shown. confirm=true does "
            f"not stand in for it. Either {in_terminal}; or, if the dialog is broken, the operator sets "
            'confirm_by = "argument".'
        )
    elif confirm_by == "person":
        next_step = f"Only a person's yes counts here, and confirm=true is not enough: {in_terminal}."
    else:
        stale = "No preview matches this exact call and the present state, so here is a new one. " if confirmed else ""
        next_step = (
            f"{stale}Show this to the user. If they agree, repeat the same call with confirm=true within "
            f"{VALID_SECS // 60} minutes; it runs once."
        )
    raise ConfirmationRequired(risk, f"Needs confirmation; nothing ran.\n{text}\n{next_step}")

"""The client's approval dialog, on every protocol revision."""

import logging
from typing import Any

import anyio
from mcp import MCPError, types
from mcp.server import ServerRequestContext
from mcp.types.version import MODERN_PROTOCOL_VERSIONS, is_version_at_least
from pydantic import ValidationError

from shellkeep.engine.call import Answer, Decline, Question
from shellkeep.errors import ConfirmationRequired

logger = logging.getLogger(__name__)

_FIRST_WITH_DIALOGS = "2025-06-18"
_KEY = "approval"
_COMMENT_CHARACTERS = 1000
# One client accepts an empty form by itself, and a required field has turned Accept into a cancel in another.
_FORM: dict[str, Any] = {
    "type": "object",
    "properties": {"comment": {"type": "string", "title": "A note for the agent (optional)"}},
}


class ClientDialog:
    """One for each tools/call request."""

    def __init__(self, context: ServerRequestContext[Any], params: types.CallToolRequestParams, timeout: float) -> None:
        self._context = context
        self._params = params
        self._timeout = timeout
        self.comment = ""
        self.unasked: types.InputRequiredResult | None = None
        """From revision 2026-07-28 on, a question is the reply itself, and the client repeats the call to answer."""

    @property
    def available(self) -> bool:
        context = self._context
        capabilities = context.session.client_capabilities
        offer = capabilities.elicitation if capabilities else None
        has_forms = offer is not None and (offer.form is not None or offer.url is None)
        if not (has_forms and is_version_at_least(context.protocol_version, _FIRST_WITH_DIALOGS)):
            return False
        return context.protocol_version in MODERN_PROTOCOL_VERSIONS or context.session.can_send_request

    @property
    def answers(self) -> dict[str, Answer]:
        """What came with this repeat of the call."""
        answer, request = (self._params.input_responses or {}).get(_KEY), self._params.request_state
        if answer is None or request is None or not self.available:
            return {}
        return {request: isinstance(answer, types.ElicitResult) and self._read(answer)}

    async def __call__(self, question: Question) -> Answer:
        message = f"Shellkeep asks: run this?\n{question.preview}"
        if self._context.protocol_version in MODERN_PROTOCOL_VERSIONS:
            form = types.ElicitRequestFormParams(message=message, requested_schema=_FORM)
            self.unasked = types.InputRequiredResult(
                input_requests={_KEY: types.ElicitRequest(params=form)}, request_state=question.ticket
            )
            raise ConfirmationRequired("", question.preview, question.ticket)
        with anyio.move_on_after(self._timeout):
            try:
                reply = await self._context.session.elicit_form(message, _FORM, self._context.request_id)
            except (MCPError, ValidationError) as error:
                logger.warning("The client's approval dialog failed: %s", type(error).__name__)
                return False
            return self._read(reply)
        return False

    def _read(self, answer: types.ElicitResult) -> Answer:
        self.comment = str((answer.content or {}).get("comment") or "")[:_COMMENT_CHARACTERS]
        return Decline(self.comment) if answer.action == "decline" else answer.action == "accept"

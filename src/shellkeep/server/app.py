"""MCP requests to engine calls, and results back."""

import contextlib
import functools
import itertools
import logging
import sys
from collections.abc import AsyncIterator
from typing import Any

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext

from shellkeep import __version__, viewer
from shellkeep.engine.call import Caller
from shellkeep.errors import ShellkeepError
from shellkeep.library import Shellkeep
from shellkeep.results import FileResult, Result
from shellkeep.server.catalog import describe, instructions, offered
from shellkeep.server.dialog import ClientDialog

logger = logging.getLogger(__name__)


def build(keep: Shellkeep) -> Server[Any]:
    """A server over an engine that the caller opens and closes."""
    names = offered(keep.settings)

    @functools.cache
    def listing() -> types.ListToolsResult:
        return types.ListToolsResult(tools=[describe(name, keep.settings) for name in names])

    async def list_tools(context: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
        return listing()

    async def call_tool(
        context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> dict[str, Any] | types.InputRequiredResult:
        if params.name not in names:
            unknown = f"There is no tool {params.name[:80]} here. The tools are: {', '.join(names)}."
            raise MCPError(types.INVALID_PARAMS, unknown)
        dialog = ClientDialog(context, params, keep.settings.dialog_timeout_secs)
        ticks = itertools.count(1)

        async def progress(line: str) -> None:
            await context.session.report_progress(next(ticks), message=line)

        wants_progress = context.meta and "progress_token" in context.meta
        caller = Caller(
            dialog if dialog.available else None,
            progress if wants_progress else None,
            dialog.answers,
            _client(context),
            is_agent=True,
        )
        try:
            result = await keep.call(params.name, params.arguments or {}, caller)
        except ShellkeepError as error:
            return dialog.unasked or _error(str(error))
        except Exception as error:
            logger.exception("%s failed", params.name)
            return _error(
                f"Shellkeep itself failed ({type(error).__name__}), so the outcome of this call is unknown. "
                "Check its effects before repeating it. The server's log has the details."
            )
        if dialog.comment:
            result.note = f"The user's note with their answer: {dialog.comment}\n{result.note or ''}".rstrip()
        return dialog.unasked or _reply(result)

    server: Server[Any] = Server(
        "shellkeep",
        version=__version__,
        instructions=instructions(keep.settings),
        on_list_tools=list_tools,
    )
    server.add_request_handler("tools/call", types.CallToolRequestParams, call_tool)
    server.middleware.clear()  # the SDK's tracing costs time on every call, and the audit log is our record
    return server


@contextlib.asynccontextmanager
async def serving(keep: Shellkeep) -> AsyncIterator[Server[Any]]:
    """Open the engine, and the viewer if the settings ask for it."""
    async with contextlib.AsyncExitStack() as stack:
        await stack.enter_async_context(keep)
        keep.look_ahead()
        if keep.settings.watch:
            try:
                page = await viewer.start(keep.settings.state_dir / "audit", keep.settings.watch_port, keep.settings)
            except ShellkeepError as error:
                print(f"shellkeep: no viewer: {error}", file=sys.stderr)
            else:
                stack.push_async_callback(page.close)
                print(f"shellkeep: watch at {page.url}", file=sys.stderr, flush=True)
        yield build(keep)


def _client(context: ServerRequestContext[Any]) -> str:
    told = context.session.client_params
    return (told and f"{told.client_info.name} {told.client_info.version}".strip()) or "an MCP client"


def _reply(result: Result) -> dict[str, Any]:
    """As it is sent. The SDK checks it either way, and would first take a model apart again."""
    content = [{"type": "text", "text": result.text()}]
    if isinstance(result, FileResult) and result.picture:
        content.append({"type": "image", "data": result.picture.base64, "mimeType": result.picture.mime_type})
    fields = result.model_dump(exclude_none=True)
    return {"resultType": "complete", "content": content, "structuredContent": fields, "isError": False}


def _error(text: str) -> dict[str, Any]:
    return {"resultType": "complete", "content": [{"type": "text", "text": text}], "isError": True}

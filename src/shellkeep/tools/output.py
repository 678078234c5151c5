from typing import Annotated, Literal

from pydantic import Field

from shellkeep.engine.call import Call
from shellkeep.results import OutputPage


async def output_read(
    call: Call,
    output_id: Annotated[str, Field(description="From a reply that was cut")],
    stream: Annotated[Literal["stdout", "stderr"] | None, Field(description="One stream (default both)")] = None,
    grep: Annotated[str | None, Field(description="RE2 regex; only matching lines (default all)")] = None,
    context: Annotated[int, Field(ge=0, description="Lines around each match (default 0)")] = 0,
    offset: Annotated[int, Field(ge=1, description="First line (default 1)")] = 1,
    limit: Annotated[int | None, Field(ge=1, description="Most lines (default: what fits in a reply)")] = None,
) -> OutputPage:
    """Search or page through the stored output of an earlier command, as numbered lines. Runs nothing again."""
    call.looks(f"read output {output_id}")
    page = await call.core.store.read(output_id, stream=stream, grep=grep, context=context, offset=offset, limit=limit)
    return OutputPage(result=page.result, lines_total=page.lines_total)

"""What a caller may ask for in place of the default reply."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.json_schema import SkipJsonSchema

from shellkeep.errors import InvalidRequest
from shellkeep.output.patterns import compile_pattern

REPLY_CHARS = 8000
MAX_CHARS = 1_000_000
MAX_CONTEXT = 1000
DEFAULT_LINES = 50

_Count = Annotated[int, Field(ge=0)] | SkipJsonSchema[None]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Grep(_Part):
    pattern: str = Field(description="RE2 regex")
    context: int = Field(0, ge=0, le=MAX_CONTEXT, description="Lines around each match (default 0)")


class Keep(_Part):
    mode: Literal["all", "head", "tail", "head_tail"] = Field(description="Which end to keep")
    n: _Count = Field(None, description=f"Lines (default {DEFAULT_LINES})")
    head: _Count = Field(None, description="First lines (default n)")
    tail: _Count = Field(None, description="Last lines (default n)")

    def ends(self) -> tuple[int, int] | None:
        """How many first and last lines stay, or None if all do."""
        if self.mode == "all":
            return None
        default = DEFAULT_LINES if self.n is None else self.n
        head = default if self.head is None else self.head
        tail = default if self.tail is None else self.tail
        return (0 if self.mode == "tail" else head), (0 if self.mode == "head" else tail)


class Budget(_Part):
    """Shapes each stream: grep, then keep, then max_chars."""

    grep: Grep | SkipJsonSchema[None] = Field(None, description="Keep matching lines")
    keep: Keep | SkipJsonSchema[None] = Field(None, description="Keep first or last lines")
    max_chars: Annotated[int, Field(ge=1, le=MAX_CHARS)] | SkipJsonSchema[None] = Field(
        None, description=f"Characters per stream (default {REPLY_CHARS} for both)"
    )

    def check(self) -> None:
        """Refuse a budget that cannot be applied, before anything runs."""
        if self.grep:
            compile_pattern(self.grep.pattern, within_line=True)
        if not (keep := self.keep):
            return
        given = [name for name in ("n", "head", "tail") if getattr(keep, name) is not None]
        for name in given:
            if keep.mode == "all" or (name != "n" and name not in keep.mode):
                raise InvalidRequest(f'budget.keep.{name} does not go with mode "{keep.mode}". Change one of them.')
        if "n" in given and keep.mode in given and keep.n != getattr(keep, keep.mode):
            raise InvalidRequest(f"budget.keep has different counts in n and {keep.mode}. Give only n.")

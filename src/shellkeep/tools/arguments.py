"""Arguments that several tools share. Every character here is paid for in each conversation."""

from typing import Annotated, Any

from pydantic import Field

from shellkeep.output.budget import Budget

REQUIRED: Any = ...
"""The default of an argument that must be given, though it follows one that need not."""

SessionId = Annotated[str | None, Field(description="From session_create")]
ShellCommand = Annotated[str, Field(description="Shell command, up to 1 MB")]
Confirm = Annotated[bool, Field(description="true runs a call that was just previewed (default false)")]
Host = Annotated[str | None, Field(description="See server_hosts (default: the only configured host, else local)")]
Hosts = Annotated[
    str | None, Field(description="Name, `a,b` or `@group` (default: the only configured host, else local)")
]
Batch = Annotated[int | None, Field(ge=1, description="Hosts at a time, in order; stops at a failure (default all)")]
InSession = Annotated[str | None, Field(description="Use this session's target, folder and rules")]
AsRoot = Annotated[bool, Field(description="Act as root; always previews (default false)")]
Background = Annotated[bool, Field(description="Return a job_id at once; the job outlives the server (default false)")]
OutputBudget = Annotated[
    Budget | None, Field(description="Filter each stream: grep, keep, then max_chars (default none)")
]
Timeout = Annotated[
    float | None, Field(gt=0, description="Seconds until it is killed (default 3600; none in background)")
]

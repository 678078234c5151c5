"""A function as a tool: its signature is the schema, and its arguments are checked against that."""

import contextlib
import difflib
import inspect
import json
import re
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from functools import cached_property, partial, update_wrapper
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, get_type_hints

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from shellkeep.engine.call import Call, Caller
from shellkeep.engine.core import Core
from shellkeep.errors import ConfirmationRequired, InvalidRequest, ShellkeepError, TargetError
from shellkeep.results import GatedResult, Result

P = ParamSpec("P")
R = TypeVar("R", bound=Result)

_SURROGATE = re.compile("[\ud800-\udfff]")
_PREFIX = "argument_"
_TEXT_THAT_MAY_HOLD_NUL = ("content", "old_string", "new_string")


def _unprefixed(name: str) -> str:
    return name.removeprefix(_PREFIX)


class _Engine(Protocol):
    def _enter(self) -> tuple[Core, Caller]: ...


class Tool(Generic[P, R]):
    """A method of `Shellkeep`, and the MCP tool of the same name. The function's signature is the schema of both."""

    def __init__(self, function: Callable[Concatenate[Call, P], Awaitable[R]]) -> None:
        self.function: Callable[..., Awaitable[R]] = function
        self.name = function.__name__
        self.description = " ".join((function.__doc__ or "").split())
        self.family = self.name.partition("_")[0]

    @cached_property
    def signature(self) -> inspect.Signature:
        whole = inspect.signature(self.function)
        return whole.replace(parameters=list(whole.parameters.values())[1:])

    @cached_property
    def arguments(self) -> type[BaseModel]:
        # The prefix keeps an argument such as `keys` or `validate` from hiding a method of the model.
        fields: dict[str, Any] = {
            _PREFIX + name: (parameter.annotation, ... if parameter.default is parameter.empty else parameter.default)
            for name, parameter in self.signature.parameters.items()
        }
        config = ConfigDict(
            extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, alias_generator=_unprefixed
        )
        return create_model(self.name, __config__=config, **fields)

    @cached_property
    def result(self) -> type[R]:
        result: type[R] = get_type_hints(self.function)["return"]
        return result

    def __get__(self, engine: _Engine | None, owner: type) -> Callable[P, Coroutine[Any, Any, R]]:
        async def method(engine: _Engine, *positional: Any, **named: Any) -> R:
            given = self.signature.bind_partial(*positional).arguments | named
            return await self.invoke(*engine._enter(), given)

        bound = update_wrapper(partial(method, engine) if engine else method, self.function)
        bound.__signature__ = self.signature  # type: ignore[attr-defined]
        return bound

    async def invoke(self, core: Core, caller: Caller, given: Mapping[str, Any]) -> R:
        await core.refresh()
        try:
            result = await self._invoke(Call(core, caller, self.name, {}), given)
        except ShellkeepError as error:
            if untold := [problem for problem in core.problems if problem not in str(error)]:
                error.args = (" ".join([str(error), *map(core.redactor.redact, untold)]),)
            raise
        if problems := core.problems:
            result.note = " ".join(filter(None, [result.note, *map(core.redactor.redact, problems)]))
        return result

    async def _invoke(self, call: Call, given: Mapping[str, Any]) -> R:
        try:
            call.arguments = self._checked(given)
            async with call.limited():
                result = await self.function(call, **call.arguments)
            for close in call.unfinished:
                (await close()).stamp(result, call.redactor)
        except ConfirmationRequired as pending:
            if not issubclass(self.result, GatedResult) or "exit_code" in self._required_fields:
                raise
            readable = dict.fromkeys(self._required_fields, pending.preview)
            asked = {"risk": pending.risk, "preview": pending.preview, "request_id": pending.request_id}
            asked["undo"] = pending.undo
            return self.result.model_validate({"status": "needs_confirmation", **asked, **readable})
        except TimeoutError:
            error = TargetError("The target did not answer in time. Check on it with server_hosts, then try again.")
            call.record_failure(error)
            raise error from None
        except BaseException as error:
            call.record_failure(error)
            if isinstance(error, ShellkeepError):
                error.args = (call.redact(str(error)),)
            raise
        call.record.replied(result.text, result.note)
        call.record_end()
        if call.notes:
            result.note = " ".join(filter(None, [*call.notes, result.note]))
        return result

    @cached_property
    def _required_fields(self) -> list[str]:
        return [name for name, field in self.result.model_fields.items() if field.is_required()]

    def _checked(self, given: Mapping[str, Any]) -> dict[str, Any]:
        # Clients send null for "not given", and some send a list or an object as a string of JSON.
        values = {name: value for name, value in given.items() if value is not None}
        for name, value in values.items():
            if name not in _TEXT_THAT_MAY_HOLD_NUL and isinstance(value, str) and "\0" in value:
                raise InvalidRequest(f"{name} holds a NUL byte, which no command or path can. Remove it.")
            if isinstance(value, str) and not value.isascii() and _SURROGATE.search(value):
                raise InvalidRequest(f"{name} is not valid Unicode. Remove its lone surrogate.")
            parameter = self.signature.parameters.get(name)
            if isinstance(value, bool) and parameter and not isinstance(parameter.default, bool):
                raise InvalidRequest(f"Bad value for {name}: it is not a switch. See the tool's schema.")
        try:
            return {_unprefixed(name): value for name, value in vars(self.arguments.model_validate(values)).items()}
        except ValidationError as error:
            problems = error.errors(include_url=False)
        for problem in problems:
            if problem["type"] in ("list_type", "model_type") and len(problem["loc"]) == 1:
                with contextlib.suppress(ValueError, TypeError, RecursionError):
                    if isinstance(parsed := json.loads(problem["input"]), list | dict):
                        return self._checked({**values, str(problem["loc"][0]): parsed})
        raise InvalidRequest(" ".join(self._explain(problem) for problem in problems[:5]))

    def _explain(self, problem: Mapping[str, Any]) -> str:
        name = ".".join(map(str, problem["loc"]))[:80]
        if problem["type"] == "missing":
            return f"The argument {name} is missing. Add it."
        if problem["type"] != "extra_forbidden":
            return f"Bad value for {name}: {problem['msg']}."
        if len(problem["loc"]) > 1:
            return f"Unknown argument {name}. See the tool's schema."
        known = list(self.signature.parameters)
        close = difflib.get_close_matches(name, known, n=1)
        hint = f"Did you mean {close[0]}? " if close else ""
        return f"Unknown argument {name}. {hint}{self.name} takes: {', '.join(known) or 'no arguments'}."

"""The public interface as data. `python -m tests.released.interface` prints it, to pin a release."""

import asyncio
import dataclasses
import inspect
import json
import tempfile

import typer
from pydantic import BaseModel

import shellkeep
from shellkeep.cli.app import app
from shellkeep.settings import HostSettings
from tests.support.agent import connect, environment


def interface(listed_tools):
    return {
        "tools": {
            tool.name: {"input": _undescribed(tool.input_schema), "output": _undescribed(tool.output_schema)}
            for tool in listed_tools
        },
        "commands": {name: _flags(command) for name, command in typer.main.get_command(app).commands.items()},
        "library": {name: _shape(getattr(shellkeep, name)) for name in shellkeep.__all__},
        "host_settings": _shape(HostSettings),
    }


async def current_interface(folder):
    async with connect(environment(folder)) as agent:
        return json.loads(json.dumps(interface((await agent.client.list_tools()).tools)))


def _undescribed(schema):
    kept = {key: value for key, value in schema.items() if key != "description"}
    if "properties" in kept:
        kept["properties"] = {name: _undescribed(child) for name, child in kept["properties"].items()}
    if "items" in kept:
        kept["items"] = _undescribed(kept["items"])
    return kept


def _flags(command):
    return {flag: {"required": option.required} for option in command.params for flag in option.opts}


def _parameters(function):
    return [
        f"{'*' * (each.kind is each.KEYWORD_ONLY)}{each.name}" + _default(each.default)
        for each in inspect.signature(function).parameters.values()
    ]


def _default(value):
    if value is inspect.Parameter.empty:
        return ""
    return f"={value!r}" if isinstance(value, str | int | float | None) else "=..."


def _shape(thing):
    if not inspect.isclass(thing):
        return {"parameters": _parameters(thing)}
    if issubclass(thing, BaseModel):
        return {"fields": {name: _default(field.default) for name, field in thing.model_fields.items()}}
    if issubclass(thing, Exception):
        return {"bases": dict.fromkeys((base.__name__ for base in thing.__mro__), True)}
    if issubclass(thing, str):
        return {"members": {member.name: member.value for member in thing}}
    members = {name: getattr(thing, name) for name in vars(thing) if not name.startswith("_")}
    shapes = {name: _shape(member) if callable(member) else {} for name, member in members.items()}
    fields = {field.name: {} for field in dataclasses.fields(thing)} if dataclasses.is_dataclass(thing) else {}
    return {"parameters": _parameters(thing), "members": fields | shapes}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(asyncio.run(current_interface(scratch)), sort_keys=True, separators=(",", ":")))

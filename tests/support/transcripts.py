"""Plays a transcript from the manual through a real MCP client.

A line `> tool name=JSON ...` is a call, and `$ shellkeep ...` a command. The lines below it must stand in its answer,
in that order; the answer may have more. In them `…` is any text, and each id stands for the real one from then on.
The server starts in /srv/shop. Before the block, `<!-- given: SHELL -->` prepares it, and a line that starts with
"Settings:" quotes its settings, which a reader needs too.
The hosts web1 to web3, of the group web, work in /srv/web1 and so on.
"""

import asyncio
import json
import re
import subprocess
import tomllib
from pathlib import Path

from tests.support.agent import PROGRAM, connect, environment

BLOCK = re.compile(r"((?:(?:Settings: [^\n]*|<!--(?:(?!-->).)*-->)\n+)*)```transcript\n(.*?)```", re.S)
_ID = re.compile(r"(?<![0-9A-Za-z])(?=[a-f]*\d)[0-9a-f]{6,16}(?![0-9A-Za-z])")
_NAME = re.compile(r"\s*(\w+)=")
_WEB = ("web1", "web2", "web3")


def needs_hosts(text):
    return bool(re.search(r'"@?web\d?\b', text))


def arguments_of(text):
    found, at = {}, 0
    while text[at:].strip():
        name = _NAME.match(text, at)
        found[name[1]], at = json.JSONDecoder().raw_decode(text, name.end())
    return found


class Player:
    def __init__(self, folder, comments, sshd=None):
        self.folder, self.ids = folder, {}
        self.srv = folder.resolve() / "srv"
        settings = "".join(re.findall(r"^Settings: .*", comments, re.M))
        config = tomllib.loads("\n".join(re.findall(r"`(.*?)`", settings)))
        for name in ("shop", *_WEB):
            (self.srv / name).mkdir(parents=True)
        if sshd:
            login = {"ssh": sshd.address, "key_path": str(sshd.key_path), "groups": ["web"]}
            config["hosts"] = {name: login | {"stacks": str(self.srv / name)} for name in _WEB}
        self.env = environment(folder, config)
        self.shell("".join(re.findall(r"<!-- given:(.*?)-->", comments, re.S)), check=True)

    def shell(self, text, **options):
        env = self.env | {"PATH": f"{Path(PROGRAM[0]).parent}:{self.env['PATH']}"}
        options |= {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.run(
            ["sh", "-ec", self.real(text)], cwd=self.srv / "shop", env=env, text=True, **options
        ).stdout

    def real(self, text):
        return _ID.sub(lambda id: self.ids.get(id[0], id[0]), text).replace("/srv/", f"{self.srv}/")

    async def play(self, transcript):
        steps = re.findall(r"^([>$]) (.*(?:\n {4}\w+=.*)*)\n((?:(?![>$] ).*\n)*)", transcript, re.M)
        assert steps
        async with connect(self.env, cwd=self.srv / "shop") as agent:
            for prompt, line, expected in steps:
                if prompt == "$":
                    answer = await asyncio.to_thread(self.shell, line)
                else:
                    tool, _, rest = self.real(line).partition(" ")
                    answer = (await agent.client.call_tool(tool, arguments_of(rest))).content[0].text
                self.compare(expected, answer.replace(f"{self.srv}/", "/srv/"))

    def compare(self, expected, answer):
        remaining = iter(answer.expandtabs().splitlines())
        for line in filter(str.strip, expected.expandtabs().splitlines()):
            ids = _ID.findall(line)
            pattern = "([0-9a-f]+)".join(map(_pattern, _ID.split(line.rstrip())))
            match = next(filter(None, (re.fullmatch(pattern, each.rstrip()) for each in remaining)), None)
            assert match, f"{line!r} is not where it should be in:\n{answer}"
            for shown, real in zip(ids, match.groups(), strict=True):
                assert self.ids.setdefault(shown, real) == real, f"{shown} stands for two ids"


def _pattern(text):
    pieces = re.split(r"…|\d+(?= ms\b)", text)
    return ".*?".join(map(re.escape, pieces))

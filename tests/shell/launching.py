"""What the tests of jobs and of terminals share."""

import asyncio
import secrets
import time

import pytest

from shellkeep.quoting import quote
from shellkeep.shell.launch import Launch
from tests.support.agent import running
from tests.support.machines import EXTRA, SHELLS


def only(*places):
    return pytest.mark.parametrize("place", [*places, *(EXTRA if "local" in places else ())], indirect=True)


# For what docs/terminals.md lists as needing /proc.
with_proc = pytest.mark.parametrize("place", ["local", *SHELLS], indirect=True)


async def launch_in(machine, folder, command, prelude="", shell=None, wrap=None):
    prelude = f"cd {quote(folder)} || exit\n{prelude}"
    return Launch(shell or (await machine.facts()).shell, prelude.encode(), command, wrap)


async def eventually(condition, seconds=15):
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up, "the condition never came true"
        await asyncio.sleep(0.03)
    return value


def unique_sleep():
    """A command whose process can be told from every other."""
    return f"sleep 300.{secrets.randbelow(10**9):09}"


def count_running(place, command):
    if not place.box:
        return len(running(command))
    listing = place.sh(r"for p in /proc/[0-9]*; do tr '\0' ' ' 2>/dev/null <$p/cmdline || :; echo; done 2>/dev/null")
    return [line.strip() for line in listing.split("\n")].count(command)


def made_up_token():
    return "ghp" + "_" + secrets.token_hex(18)

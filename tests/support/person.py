"""The person beside an agent: their settings, their terminal, and what a control page would do for them."""

import asyncio
import contextlib
import os
import subprocess

from shellkeep import Settings
from shellkeep.requests.desk import Desk
from tests.support.agent import PROGRAM, audit_events, connect, engine, environment, eventually


@contextlib.contextmanager
def on_a_terminal(env, *arguments):
    """A command that stays open, and its terminal's screen. Its own output goes to a pipe."""
    controller, terminal = os.openpty()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with (
        open(controller, "rb") as screen,
        open(terminal, "rb") as stdin,
        subprocess.Popen([*PROGRAM, *arguments], env=env, stdin=stdin, **pipes) as process,
    ):
        try:
            yield process, screen
        finally:
            process.kill()


class Person(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.work = folder.resolve() / "work"
        self.work.mkdir()
        self.configure()

    def configure(self, **config):
        self.env = environment(self.folder, config)
        self.settings = Settings.load(self.env)
        self.desk = self.enter_context(Desk(self.settings, "page"))

    def agent(self, **options):
        return connect(self.env, cwd=self.work, **options)

    @contextlib.asynccontextmanager
    async def engine(self, **options):
        with contextlib.chdir(self.work):
            async with engine(self.settings.model_dump(), **options) as keep:
                yield keep

    def events(self, name):
        return [event for event in audit_events(self.settings.state_dir) if event["event"] == name]

    async def request(self):
        await eventually(self.desk.waiting, "nothing waits")
        return self.desk.waiting()[-1]

    def run(self, *arguments, typed=None, **extra):
        """With `typed`, standard input is a terminal."""
        controller, terminal = os.openpty()
        with open(controller, "wb", buffering=0) as keyboard, open(terminal, "rb") as stdin:
            keyboard.write((typed or "").encode())
            given = subprocess.DEVNULL if typed is None else stdin
            return subprocess.run(
                [*PROGRAM, *arguments], env=self.env | extra, cwd=self.work, stdin=given, capture_output=True, text=True
            )

    @contextlib.asynccontextmanager
    async def following(self):
        """Gives a function that waits for a text on the screen of `approve --follow`, and then types."""
        controller, terminal = os.openpty()
        with open(controller, "wb", buffering=0) as keyboard, open(terminal, "rb") as stdin:
            process = await asyncio.create_subprocess_exec(
                *PROGRAM, "approve", "--follow", env=self.env, stdin=stdin, stdout=subprocess.PIPE
            )

            async def on_seeing(text, typed=""):
                await asyncio.wait_for(process.stdout.readuntil(text.encode()), 60)
                keyboard.write(typed.encode())

            try:
                await on_seeing("Waiting for requests")
                yield on_seeing
            finally:
                process.kill()
                await process.communicate()

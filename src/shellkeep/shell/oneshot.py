"""Commands that keep no state, each in a subshell of a warm shell."""

from shellkeep.errors import InvalidRequest, TargetError
from shellkeep.quoting import quote, to_text
from shellkeep.shell.hints import has_background
from shellkeep.shell.machine import Machine
from shellkeep.shell.outcome import Outcome, Stop, see_through
from shellkeep.shell.turn import Escort, Sink, Turn

_NO_FOLDER = 97


async def run_once(
    machine: Machine,
    command: str,
    folder: str,
    sink: Sink,
    stop: Stop,
    *,
    is_read: bool,
    may_detach: bool = False,
    escort: Escort | None = None,
) -> Outcome:
    """Run `command` in `folder`. What it leaves running on purpose, such as a daemon, stays."""
    background = has_background(command)
    # Only a shell that has run nothing but reads is used again: no daemon holds its streams or dies with it.
    reusable = is_read and not background
    for relay in (background or may_detach, False):
        channel, turn = await machine.borrow(prefer_bash=True), Turn(sink)
        try:
            if stop.done():
                return Outcome(stopped=True)
            enter = f"cd -- {quote(folder)} || exit {_NO_FOLDER}; __sk_begin {turn.nonce} 0"
            body = f"({enter}; {channel.dialect.evaluate(command)})"
            body = escort.around(turn, body) if escort else body
            # Once the command has ended, not even the server's death may take its daemons along.
            await channel.begin(turn, body if reusable else f"{body}; __sk_spare", relay=relay)
            outcome = await see_through(machine, channel, stop)
            await channel.release_relay()
        except BaseException:
            await channel.abort()
            raise
        finally:
            if reusable:
                machine.give_back(channel, prefer_bash=True)
            else:
                machine.retire(channel)
                machine.warm_up()
        if turn.begun or outcome.stopped or (escort and escort.held):
            return outcome
        if turn.status == _NO_FOLDER:
            raise InvalidRequest(
                f"The folder {to_text(folder)} cannot be entered on {channel.label}. Name one that exists."
            )
    raise TargetError(f"The shell on {machine.target.label} ended before the command started. Try again.")

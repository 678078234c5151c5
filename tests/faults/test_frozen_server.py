"""A server that is frozen while it holds a workspace's lock holds up no other for longer than its timeout."""

import fcntl
import os

import pytest

from shellkeep import ShellkeepError


async def test_the_timeout_holds_and_the_reply_names_the_holder(keep, work, state):
    session = (await keep.session_create("local", workspace=str(work))).session_id
    await keep.session_checkpoint(session)
    (path,) = state.glob("checkpoints/*/*/lock")
    with path.open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(ShellkeepError, match=rf"Nothing ran.*process {os.getpid()}\b"):
            await keep.session_exec(session, "touch made", timeout_secs=2)
    assert list(work.iterdir()) == []
    assert (await keep.session_exec(session, "touch made", timeout_secs=30)).exit_code == 0

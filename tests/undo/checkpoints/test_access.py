import os

import pytest

from tests.undo.checkpoints.helpers import NOBODY, Unprivileged, give_away, picture, sh, statuses, workspace, write

pytestmark = [
    pytest.mark.skipif(os.geteuid() != 0, reason="needs files of two users"),
    pytest.mark.parametrize("tools", ["native", "busybox"], indirect=True),
]
WEB = 33


@pytest.fixture
def theirs(new_machine, base, root):
    """A workspace of the unprivileged user, once root has run a script in it."""

    def make(script):
        write(root, dict.fromkeys(["site/config", "site/deep/page", "mine"], "old"))
        give_away(base)
        sh(root, script)
        return workspace(new_machine(Unprivileged), root)

    return make


@pytest.mark.parametrize(
    ("setup", "damage"),
    [
        (f"chgrp {WEB} site/config; chmod 640 site/config", "echo new >site/config"),
        (f"chgrp {WEB} site/config; chmod 440 site/config", "echo new >site/config; chmod 400 site/config"),
        (f"chown {WEB}:{NOBODY} site/config; chmod 664 site/config", "echo new >site/config"),
        ("chown 0:0 site", "echo new >site/config"),
        (f"ln -s config site/link; chown -hR {NOBODY}:{WEB} site; chmod 2750 site site/deep", "rm -r site/*"),
    ],
)
async def test_an_owner_that_chown_cannot_give_is_kept(theirs, root, setup, damage):
    space = theirs(setup)
    before = picture(root)
    await space.checkpoint(None)
    sh(root, damage)
    assert (await space.plan_restore()).unowned == []
    assert (await space.restore()).skipped == []
    assert picture(root) == before


async def test_a_group_that_cannot_come_back_is_foretold_and_then_no_difference(theirs, root):
    space = theirs(f"chgrp {WEB} site/config")
    await space.checkpoint(None)
    (root / "site/config").unlink()
    assert (await space.plan_restore()).unowned == ["site/config"]
    assert (await space.restore()).reasons == {"site/config": "restored, except for its owner"}
    again, diff = await space.restore(), await space.diff()
    assert (again.files_changed, diff.files) == (0, [])
    assert again.reasons == diff.reasons == {"site/config": "only its owner differs, which this user cannot set"}


async def test_keeping_a_group_writes_through_no_hard_link(theirs, root, base):
    space = theirs(f"chgrp {WEB} site/config; echo outside >../other; chown {NOBODY}:{WEB} ../other")
    await space.checkpoint(None)
    sh(root, "ln -f ../other site/config")
    await space.restore()
    assert ((base / "other").read_text(), (root / "site/config").read_text()) == ("outside\n", "old")


async def test_a_preview_promises_nothing_that_the_user_cannot_write(theirs, root):
    space = theirs("chown -R 0:0 site/deep")
    await space.checkpoint(None)
    covered = [f"{root}/{name}" for name in ("mine", "site/config", "site/new")]
    others = [f"{root}/{name}" for name in ("site", "site/deep", "site/deep/page", "site/deep/new/file")]
    assert await space.covers(covered + others) == others
    sh(root, "rm mine site/deep/page; touch site/deep/new")
    planned = await space.plan_restore()
    assert (statuses(planned.changes), planned.skipped) == ({"mine": "deleted"}, ["site/deep/new", "site/deep/page"])
    assert len((await space.diff()).files) == 3


async def test_the_folder_that_the_server_started_in_may_be_closed_to_the_user(theirs, root, tmp_path, monkeypatch):
    tmp_path.chmod(0o700)
    monkeypatch.chdir(tmp_path)
    space = theirs(":")
    before = picture(root)
    await space.checkpoint(None)
    sh(root, "echo new >mine; rm -r site/deep")
    assert statuses((await space.diff()).files)["mine"] == "modified"
    await space.restore()
    assert picture(root) == before

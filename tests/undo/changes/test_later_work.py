"""An undo takes back one change, and nothing that came after it."""

import pytest

from shellkeep import InvalidRequest
from shellkeep.undo.changes.merge import take_back

pytestmark = pytest.mark.parametrize("place", ["local"], indirect=True)


@pytest.fixture(params=["named", "workspace"])
async def bench(request, open_bench):
    """In a workspace, each command hides in a script, so that only the checkpoints see what it does."""
    bench = await open_bench(workspace=request.param == "workspace")
    if request.param == "workspace":
        plainly, script = bench.change, bench.place.folder + ".sh"

        async def by_script(command):
            with open(script, "w") as file:
                file.write(command)
            return await plainly(f"sh {script}")

        bench.change = by_script
    return bench


async def test_later_changes_and_a_persons_lines_stay(bench):
    bench.sh("seq 9 >f; echo g >g")
    first = await bench.change("sed -i s/2/two/ f; rm g")
    await bench.change("sed -i s/5/five/ f; echo h >h")
    bench.sh("sed -i s/3/mine/ f; chmod 600 f")
    undone = await bench.undo(first)
    assert (undone.restored, undone.conflicts) == (bench.at("f", "g"), [])
    assert bench.sh("cat f g h; stat -c %a f").split() == "1 2 mine 4 five 6 7 8 9 g h 600".split()  # noqa: SIM905


async def test_what_clashes_is_left_alone_and_named(bench):
    bench.sh(r"seq 3 >line; printf 'a\0b' >binary; echo old >back; echo old >gone; echo old >fine")
    change = await bench.change(
        "sed -i s/2/two/ line; echo x >>binary; rm back fine; echo new >gone; mkdir d; echo new >d/made; echo new >new"
    )
    bench.sh("sed -i s/two/mine/ line; echo y >>binary; echo mine >back; rm gone; echo mine >d/mine; echo mine >>new")
    undone = await bench.undo(change)
    assert undone.conflicts == bench.at("back", "binary", "d", "gone", "line", "new")
    assert undone.restored == bench.at("d/made", "fine")
    assert bench.sh("cat line back d/* new; ls gone 2>/dev/null || :") == "1\nmine\n3\nmine\nmine\nnew\nmine\n"
    assert f"conflict {bench.place.folder}/line: it has been changed since" in undone.text()


@pytest.mark.parametrize("spelling", ["{folder}/d/sub/a", "d/sub/a", "./d/sub/", "a"])
async def test_one_path_comes_back_with_its_folders(bench, spelling):
    bench.sh("mkdir -p d/sub; chmod 700 d; echo a >d/sub/a; echo b >d/b")
    change = await bench.change("rm -r d")
    await bench.undo(change, spelling.format(folder=bench.place.folder))
    assert bench.sh("find . -type f; stat -c %a d") == "./d/sub/a\n700\n"
    assert (await bench.undo(change)).restored == bench.at("d/b")
    with pytest.raises(InvalidRequest, match="did not alter"):
        await bench.undo(change, "other")


async def test_nothing_is_written_through_a_link_that_came_later(bench):
    bench.sh("mkdir d elsewhere; echo a >d/a; echo same >elsewhere/b")
    change = await bench.change("rm d/a; echo same >d/b")
    bench.sh("rm -r d; ln -s elsewhere d")
    assert (await bench.undo(change)).conflicts == bench.at("d/a")
    assert bench.sh("ls elsewhere") == "b\n"


async def test_types_modes_and_links_come_back(bench):
    bench.sh("mkdir d e; echo a >d/a; echo b >b; echo c >c; ln -s b link; chmod 751 d; chmod 640 d/a")
    before = bench.tree()
    change = await bench.change("rm -r d b link; rmdir e; echo d >d; mkdir -p b/in; ln -s c link; chmod 700 c")
    after = bench.tree()
    undone = await bench.undo(change)
    assert bench.tree() == before
    await bench.undo(undone.change_id)
    assert bench.tree() == after


async def test_a_yes_does_not_hold_once_a_file_has_changed(open_bench):
    bench = await open_bench(ask="changes")
    await bench.run("echo new >f")
    change = (await bench.run("echo new >f", confirm=True)).change_id
    assert "-new" in (await bench.keep.change_undo(change)).preview
    bench.sh("echo mine >f")
    assert (await bench.keep.change_undo(change, confirm=True)).status == "needs_confirmation"


async def test_a_moved_file_goes_back_with_its_later_edit(open_bench):
    bench = await open_bench()
    bench.sh("mkdir d; echo a >d/a; echo b >b; echo c >c")
    change = await bench.change("mv d e; mv b c")
    assert f"moved {bench.place.folder}/d/a to {bench.place.folder}/e/a" in await bench.diff(change)
    bench.sh("echo mine >>e/a; echo mine >b")
    assert (await bench.undo(change)).conflicts == bench.at("b", "c")
    assert bench.sh("cat d/a b c; ls") == "a\nmine\nmine\nb\nb\nc\nd\n"


@pytest.mark.parametrize(
    ("before", "after", "now", "merged"),
    [
        ("a\n", "a\nx\n", "a\nx\nmine\n", "a\nmine\n"),
        ("a\r\nb\r\n", "A\r\nb\r\n", "A\r\nB\r\n", "a\r\nB\r\n"),
        ("a\rb\r", "A\rb\r", "A\rB\r", "a\rB\r"),
        ("a\nb\n", "b\n", "mine\nb\n", None),
        ("a", "a\n", "a\nmine\n", None),
        ("a\nb\nc\n", "x\ny\nz\n", "x\nmine\ny\nz\n", None),
        ("\xff\nb\n", "\xfe\nb\n", "\xfe\nb\nc", "\xff\nb\nc"),
    ],
)
def test_merging(place, before, after, now, merged):
    assert take_back(*(text.encode("latin-1") for text in (before, after, now))) == (
        merged and merged.encode("latin-1")
    )

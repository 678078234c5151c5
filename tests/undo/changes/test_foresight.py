"""Commands that reach other paths than their words seem to name. Each is saved in full, or does not say that it is."""

import pytest

HERE = pytest.mark.parametrize("place", ["local"], indirect=True)
GNU_AND_BUSYBOX = pytest.mark.parametrize("place", ["local", "docker"], indirect=True)

FILES = """
mkdir -p d/sub empty hollow/in/most; echo a >a; echo x >d/x; echo y >d/sub/y; chmod 750 d/sub hollow/in
ln -s a link; ln -s nowhere dangling; ln -s d dlink; ln -s d/sub sublink
"""


@pytest.fixture
async def bench(open_bench):
    bench = await open_bench(ask="changes")
    bench.sh(FILES)
    return bench


async def comes_back(bench, command, undo="full"):
    before = bench.tree()
    assert (await bench.run(command)).undo == undo, command
    done = await bench.run(command, confirm=True)
    assert bench.tree() != before, done.text()
    undone = await bench.undo(done.change_id)
    assert (undone.conflicts, bench.tree()) == ([], before), command


@GNU_AND_BUSYBOX
async def test_a_link_that_a_copy_replaces(bench):
    await comes_back(bench, "cp -af dangling link")


@GNU_AND_BUSYBOX
async def test_a_tree_that_takes_the_name_of_what_an_earlier_part_removed(bench):
    for command in ("rmdir empty; mv d empty", "rm dlink && cp -r hollow dlink", "rm dlink; mkdir -p dlink/new/in"):
        await comes_back(bench, command)


@HERE
async def test_folders_that_become_empty_and_are_then_found(bench):
    for command in ("find . -type d -empty -delete", "rm d/sub/y; find d -empty -delete"):
        await comes_back(bench, command)


@GNU_AND_BUSYBOX
async def test_the_way_back_up_through_a_link(bench):
    await comes_back(bench, "cd d/sub && cd .. && rm x")
    await bench.run(f"cd {bench.place.folder}/sublink")
    await comes_back(bench, "cd .. && rm a", "partial")


@HERE
async def test_a_file_whose_name_is_a_tilde(open_bench, place, monkeypatch):
    monkeypatch.setenv("HOME", f"{place.folder}/home")
    place.sh("mkdir -p home 'd/~'; echo x >'d/~/x'")
    await comes_back(await open_bench(ask="changes"), "cd d && rm '~/x'", "partial")


@HERE
async def test_a_tilde_in_an_exported_value_is_the_home(open_bench, place, monkeypatch):
    monkeypatch.setenv("HOME", f"{place.folder}/home")
    place.sh("mkdir -p home '~'; echo x >home/x; echo y >'~/x'")
    bench = await open_bench(ask="changes")
    await comes_back(bench, 'export f=~/x; rm "$f"')
    await comes_back(bench, 'export f="~/x"; rm "$f"', "partial")


@HERE
@pytest.mark.parametrize(
    ("earlier", "command"),
    [
        ("set -f", "rm [a]"),
        ("export POSIXLY_CORRECT=1", "rm a -f"),
        ("set +B", "rm {a,link}"),
        ("shopt -s cdable_vars; v=d", "cd v && rm x"),
        ("shopt -s nullglob", "ln -sf none* d/x"),
        ("shopt -s nullglob", "command /bin/ln -sf none* d/x"),
        ("shopt -s lastpipe", "true | cd d; rm x"),
        ("declare -l f", "f=A; rm $f"),
        ("declare -n f=g; g=a", "rm $f"),
        ("readonly f=a", "export f=b; rm $f"),
        ("trap 'rm d/x' ERR", "rm link missing"),
        ("trap 'echo failed >d/x' ERR", "rm link missing"),
        ("""trap 'echo "$(rm d/x)"' ERR""", "rm link missing"),
        ("trap 'echo failed; cd d' ERR", "rm missing; rm x"),
    ],
)
async def test_a_session_that_reads_the_command_otherwise(bench, earlier, command):
    if (await bench.run(earlier)).preview:
        await bench.run(earlier, confirm=True)
    asked = await bench.run(command)
    assert (asked.undo, "this session" in asked.preview) == ("partial", True), asked.preview
    assert ((await bench.run("rm a")).undo == "full") == ("trap" not in earlier)


@HERE
@pytest.mark.parametrize(
    ("earlier", "command"),
    [
        ("""trap 'echo "failed at $LINENO ($?)" >&2; exit 1' ERR""", "rm a"),
        ("readonly f=a; declare -r g=d/x", 'rm "$f" ${g}'),
        ("shopt -s nullglob", "mv d/x* empty/"),
    ],
)
async def test_a_session_whose_habits_do_not_bear_on_the_command(bench, earlier, command):
    if (await bench.run(earlier)).preview:
        await bench.run(earlier, confirm=True)
    await comes_back(bench, command)


@GNU_AND_BUSYBOX
async def test_braces_in_a_shell_that_leaves_them(open_bench, place):
    place.sh(FILES)
    bench = await open_bench(ask="changes", session={"shell": "sh"})
    assert (await bench.run("rm {a,link}")).undo == "partial"
    await comes_back(bench, "echo '{1,2}' >a")


@HERE
async def test_pwd_after_a_cd_that_failed(bench):
    await comes_back(bench, 'cd missing; rm "$PWD/a"')


@pytest.mark.parametrize("place", ["docker"], indirect=True)
async def test_a_link_that_is_changed_in_place_of_its_folder(bench):
    await comes_back(bench, "rm -r dlink/")
    await comes_back(bench, "chown -R 5:5 dlink")

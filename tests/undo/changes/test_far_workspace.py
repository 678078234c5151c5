"""On another machine a checkpoint's save, and the look afterwards, go with the command. Nothing may be lost by that."""

import pytest

from shellkeep.engine.undoing.checkpointing import Checkpointing
from shellkeep.undo.checkpoints.store import Store

pytestmark = pytest.mark.parametrize("place", ["ssh"], indirect=True)


@pytest.fixture
async def bench(open_bench, place):
    place.sh("""echo 'echo ran >>"$1"; exit "${2:-0}"' >build; echo old >kept""")
    bench = await open_bench(workspace=True)
    await bench.change("sh build first")
    return bench


async def checkpoints(bench):
    return [each.id for each in (await bench.keep.session_checkpoints(bench.session)).checkpoints]


async def test_an_unknown_program_needs_one_job_before_it_and_one_after(bench, monkeypatch):
    jobs, run = [], Store.run

    def counted(store, file, *arguments, **options):
        jobs.append(file)
        return run(store, file, *arguments, **options)

    before, odd = bench.tree(), "a\n\x01é |'"
    monkeypatch.setattr(Store, "run", counted)
    done = await bench.run('sh build "a\n\x01é |\'" 3')
    assert (jobs, done.exit_code, done.stdout, done.changed) == (["scan", "saved"], 3, "", bench.at(odd))
    assert (await bench.run("echo $?")).stdout == "3\n"
    assert done.checkpoint_id == (await checkpoints(bench))[0]
    await bench.undo(done.change_id)
    assert bench.tree() == before


async def test_a_rivals_checkpoint_holds_the_command_back_until_its_own_is_saved(bench, open_bench, monkeypatch):
    rival, join = await open_bench(workspace=True), Checkpointing.join

    async def overtaken(*arguments):
        monkeypatch.setattr(Checkpointing, "join", join)
        await join(*arguments)
        bench.sh("echo theirs >kept")
        await rival.keep.session_checkpoint(rival.session)

    monkeypatch.setattr(Checkpointing, "join", overtaken)
    done = await bench.run("sh build out")
    assert (bench.sh("cat out"), done.changed) == ("ran\n", bench.at("out"))
    assert done.checkpoint_id in await checkpoints(bench)
    await bench.undo(done.change_id)
    assert bench.sh("cat kept; ls") == "theirs\nbuild\nfirst\nkept\n"


@pytest.mark.parametrize(
    "command",
    [
        "sh build kept; exit 4",
        "set -eu; sh build kept; false",
        "export PATH=/none; /bin/sh build kept",
        "ulimit -n 12; sh build kept",
        "sh build kept; sh -c 'yes | head -c 20000000 &'",
    ],
)
async def test_whatever_becomes_of_the_shell_the_change_is_whole(bench, command):
    before = bench.tree()
    done = await bench.run(command)
    assert done.changed == bench.at("kept"), done.note
    assert "////" not in done.stdout
    await bench.undo(done.change_id)
    assert bench.tree() == before


async def test_a_program_that_rewrites_a_file_as_it_was_leaves_nothing_kept(bench, monkeypatch):
    stores, copy = [], Store.copy

    def noted(store, *arguments):
        stores.append(store.folder)
        return copy(store, *arguments)

    monkeypatch.setattr(Store, "copy", noted)
    bench.sh("echo 'echo old >kept' >build")
    assert (await bench.run("sh build")).change_id is None
    assert len(bench.sh(f"ls {stores[0]}/refs/changes").split()) == 1

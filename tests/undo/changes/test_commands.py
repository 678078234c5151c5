"""What the gate sees a command touch comes back exactly, with no workspace and no git."""

import pytest

HERE = pytest.mark.parametrize("place", ["local"], indirect=True)
GNU_AND_BUSYBOX = pytest.mark.parametrize("place", ["local", "docker"], indirect=True)

FILES = r"""
mkdir -p d/sub/deep empty e
printf 'one\ntwo\n' >a; echo b >b; echo hidden >.h; echo x >d/x.log; echo y >d/sub/y.log; echo z >d/sub/deep/z
echo odd >"$(printf 'd/new\nline')"; echo odd >"d/it's \"a\" \$name *"; echo dash >./-n; echo accent >é.txt
ln -s a link; ln -s d dlink; ln -s nowhere dangling; chmod 600 b; chmod 750 d/sub; chmod 4755 d/x.log
"""
COMMANDS = [
    "rm a",
    "rm -rf d/",
    "rm -rf ./*",
    "rm d/*.log d/sub/*",
    "rm link dlink dangling",
    "rm -rf dlink/sub",
    "rmdir empty",
    "mv a c",
    "mv a b",
    "mv a b d",
    "mv d e",
    "mv d renamed",
    "mv a t; mv b a; mv t b",
    "mv a c && echo more >>c",
    "cp a b",
    "cp -r d copy",
    "cp -r d/. e",
    "cp a b e/",
    "ln -s a new",
    "ln -sf b link",
    "ln -f a b",
    "mkdir -p p/q/r",
    "mkdir n && echo x >n/f",
    "chmod 755 a",
    "chmod -R go-rwx d",
    "chmod 600 link",
    "chown -R 1000:1000 d",
    "truncate -s 0 a",
    "echo x | tee a new >/dev/null",
    "sed -i s/one/ONE/ a",
    "echo c >b",
    "echo through >link",
    "echo through >dangling",
    "echo x >>a; rm a",
    "echo x >>d/x.log; rm -r d",
    "ln a g; echo x >>g; rm a g",
    "rm a; mkdir a; echo x >a/f",
    "rm -r d; echo x >d",
    "rm -r d; ln -s e d",
    "find . -name '*.log' -delete",
    "find d -type f -exec rm {} +",
    "cd d && rm -r sub",
    "touch made",
    "rm a; exit 3",
]


@GNU_AND_BUSYBOX
@pytest.mark.parametrize("commands", [COMMANDS[part::3] for part in range(3)], ids="123")
async def test_each_command_is_undone_exactly(bench, commands):
    bench.sh(FILES)
    before = bench.tree()
    for command in commands:
        if ("chown" in command and bench.sh("id -u") != "0\n") or ("-delete" in command and bench.place.box):
            continue  # this BusyBox has no -delete
        await bench.run(f"cd {bench.place.folder}")
        undone = await bench.undo(await bench.change(command))
        assert (undone.conflicts, bench.tree()) == ([], before), (command, undone)


@GNU_AND_BUSYBOX
async def test_an_undo_can_be_undone_and_does_nothing_twice(bench):
    bench.sh(FILES)
    before = bench.tree()
    first = last = await bench.change("rm -r d/sub; ln -s e d/sub; mv a e; sed -i s/x/y/ d/x.log; chmod 644 b; mkdir n")
    after = bench.tree()
    for expected in (before, after, before):
        last = (await bench.undo(last)).change_id
        assert bench.tree() == expected
    again = await bench.undo(first)
    assert (again.change_id, again.conflicts, bench.tree()) == (None, [], before)


@pytest.mark.parametrize("place", ["docker"], indirect=True)
async def test_a_user_who_is_not_root_gets_back_what_was_closed(open_bench, place, debian_container):
    place.box = debian_container
    debian_container.sh(f"mkdir {place.folder}; chown nosudo {place.folder}")
    bench = await open_bench(session={"user": "nosudo"})
    debian_container.sh(f"cd {place.folder}; {FILES} chmod 555 d/sub; chmod 444 a", user="nosudo")
    before = bench.tree()
    for command in (
        "chmod -R u+w d; rm -r d",
        "rm -f a",
        "chmod 000 b",
        "chmod 000 d",
        "cp -r d c",
        "chmod u+w a; : >a",
    ):
        undone = await bench.undo(await bench.change(command))
        assert (undone.conflicts, bench.tree()) == ([], before), (command, undone.text())
    bench.sh("chgrp www-data b")
    await bench.undo(await bench.change("sed -i s/b/c/ b"))
    assert bench.sh("stat -c %G b") == "www-data\n"


async def test_a_delete_comes_back_on_every_target(bench):
    bench.sh(FILES)
    before = bench.tree()
    done = await bench.run("rm -rf d/sub a")
    assert done.changed == bench.at("a", "d/sub/deep/z", "d/sub/y.log")
    assert done.change_id in done.text()
    undone = await bench.undo(done.change_id)
    assert (undone.restored, undone.conflicts, bench.tree()) == (done.changed, [], before)


@GNU_AND_BUSYBOX
async def test_a_call_that_alters_nothing_is_no_change(bench):
    bench.sh(FILES)
    for command in ("cat a", "rm -f absent", "touch a", "sed -i s/absent/x/ a", "mkdir -p d", "echo b >b", "rm d"):
        assert (await bench.run(command)).change_id is None, command
    assert (await bench.keep.change_list()).changes == []
    assert bench.sh("find . -type f -links +1") == ""


@HERE
async def test_a_read_leaves_no_trace(bench):
    await bench.run("ls; cat /etc/passwd")
    assert "changes" not in bench.sh(f"ls {bench.place.config['state_dir']}")


@HERE
async def test_a_delete_costs_no_copy_and_a_move_leaves_no_link(bench):
    bench.sh("mkdir d; echo x >d/f; echo y >g")
    inode = bench.sh("stat -c %i d/f").strip()
    await bench.change("rm -r d")
    assert bench.sh(f"find {bench.place.config['state_dir']} -inum {inode}").endswith("/d/f\n")
    await bench.change("mv g h")
    assert bench.sh("stat -c %h h") == "1\n"


@GNU_AND_BUSYBOX
async def test_hard_links_stay_one_file(bench):
    bench.sh("echo old >f; ln f g")
    for command in ("echo more >>f", "rm f", "echo more >>g; rm f"):
        await bench.undo(await bench.change(command))
        assert bench.sh("cat f; stat -c %h f; [ f -ef g ]")[:4] == "old\n", command


@HERE
async def test_globs_are_those_of_the_sessions_shell(bench):
    bench.sh(FILES)
    before = bench.tree()
    await bench.run("export LC_ALL=C.UTF-8; shopt -s dotglob globstar")
    for command in ("rm -rf ./*", "rm ./**/*.log", "rm ./[^a-c] ./.?"):
        await bench.undo(await bench.change(command))
        assert bench.tree() == before, command


@HERE
async def test_a_deleted_file_keeps_its_time_and_an_edited_one_looks_new(bench):
    bench.sh("echo a >a; echo b >b; touch -d 2001-01-01 a b")
    await bench.undo(await bench.change("rm a; sed -i s/b/c/ b"))
    assert bench.sh("find . -type f -newermt 2002-01-01") == "./b\n"


@pytest.mark.parametrize("place", ["local", "docker-ssh"], indirect=True)
async def test_a_background_job_is_sealed_by_its_own_end(bench):
    bench.sh("echo old >f; mkfifo go")
    job = await bench.run("echo new >f; cat go", background=True)
    assert "Still running" in (await bench.keep.change_list()).note
    bench.sh("echo >go")
    ended = await bench.keep.server_job(job.job_id, "wait")
    assert ended.changed == bench.at("f")
    bench.sh("echo mine >>f")
    await bench.undo(ended.change_id)
    assert bench.sh("cat f") == "old\nmine\n"

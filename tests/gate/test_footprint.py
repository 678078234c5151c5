"""What a command touches. Only the last test runs commands, in a folder of its own."""

import os
import subprocess

import pytest

from shellkeep.gate.classify import Context, classify
from shellkeep.gate.footprint import footprint


def of(command):
    return footprint(classify(command))


@pytest.mark.parametrize(
    ("command", "touched"),
    [
        ("ls | wc -l", ""),
        ("rm -rf a 'b c'", "removed a, removed b c"),
        ("cd d && rm *.o", "removed d/*.o"),
        ("cd d; rm f", "removed d/f, removed f"),
        ("mv a b", "moved a, replaced b"),
        ("cp a b d/", "written d/"),
        ("ln -s /opt/tool", "replaced ."),
        ("install -m 755 a bin/a", "replaced bin/a"),
        ("mkdir -p a/b", "created a/b"),
        ("chmod -R go-w d", "metadata d"),
        ("echo x >>f; rm f", "written f, removed f"),
        ("echo $ANY | tee -a f", "written f"),
        ("sed -i.bak s/a/b/ f", "replaced f, replaced f.bak"),
        ("sh -c 'truncate -s0 ~/log'", "written ~/log"),
        ("for f in a b; do rm $f; done", "removed a, removed b"),
        ("find d -name '*.o' -delete", "removed ."),
        ("find d -name cache -exec rm -rf {} +", "removed ."),
    ],
)
def test_file_operations_are_wholly_understood(command, touched):
    found = of(command)
    assert ", ".join(f"{touch.how} {touch.path}" for touch in found.touches) == touched
    assert not found.gaps


@pytest.mark.parametrize(
    "command",
    [
        "make",
        "./rm a",
        "sudo rm a",
        "ssh web1 rm a",
        "rm $ANY",
        "rm $(echo a)",
        "rm f{1..100}",
        "sh -c 'rm f{a,b}'",
        "dash -c 'rm f{1..3}'",
        "ls | xargs rm",
        "declare -l f; f=A; rm $f",
        "for n in 1 2; do rm x; cd d; done",
        "cp --backup a b",
        "cp a *",
        "chown -RL me d",
        "sed -i 'e ls' f",
        "PATH=. rm a",
        "echo 1 >/proc/sys/vm/x",
        "echo 1 >/dev/tcp/localhost/1",
        "rm a &",
        "kill 1",
        "ln -s /etc l && rm l/hosts",
        "rm l/x; ln -s /etc l; rm l/x",
        "mv a b; echo x >c",
        "mkdir d && touch d/f",
        "touch a.o; rm *.o",
        'for f in *.c; do touch "$f.o"; done',
        "find -L . -delete",
        "chmod 777 a; find . -perm 777 -delete",
        "find . -exec rm {} other ';'",
        "git reset --hard",
    ],
)
def test_what_is_not_wholly_understood_has_a_gap(command):
    assert of(command).gaps


def test_git_names_its_repositories_and_pushes():
    found = of("git status; git -C sub reset --hard; git stash drop; git push origin; ssh h git gc")
    assert (found.repositories, found.pushes) == (("sub", "."), ("git push origin",))


def test_wiping_is_marked():
    context = Context(folder="/data/ada/app", home="/data/ada")
    wiping = ["rm -rf /", "sudo rm -r /*", "rm -rf ~", "rm -rf ..", "cd && rm -rf *", 'rm -rf "$UNSET"/', "mv ~ x"]
    wiping += ["ssh h 'rm -rf ~/'", "chmod -R 777 /etc", "find / -delete", "dd of=/dev/sda", "cat a >/dev/nvme0n1"]
    wiping += ["mkfs.xfs /dev/sdb", "shred /dev/sda", "rm -rf /home/bob", "rm -rf ~/.[!.]*"]
    assert [command for command in wiping if not classify(command, context).wipes] == []
    others = ["rm -rf build", "rm -rf *", "rm ~/*.log", "rm -rf /tmp/x", 'rm -rf "$X"', "fdisk -l", "mv a ~", "ls /"]
    assert [command for command in others if classify(command, context).wipes] == []


@pytest.mark.parametrize(
    "command",
    ["cp -r d e", "cp -r d/. e", "cp -T a n", "mv a b d", "mv d n", "ln -s ../a d", "ln -sfn e l", "ln -s a l",
     "install -D a n/m/a", "rmdir -p p/q", "mkdir -p n/m", "sed -i.old s/x/y/ a", "sort -o b a", "cd d && cp ../a ."],
)  # fmt: skip
def test_the_touches_cover_what_really_changes(command, tmp_path):
    def state():
        paths = [os.path.join(top, name) for top, folders, files in os.walk(tmp_path) for name in folders + files]
        return {path: (os.path.isdir(path) and not os.path.islink(path)) or os.lstat(path)[:7] for path in paths}

    subprocess.run(
        "mkdir -p d e p/q; echo xx >a; echo x >b; echo x >d/f; ln -s d l", shell=True, cwd=tmp_path, check=True
    )
    found, covered = of(command), []
    for touch in found.touches:
        path = tmp_path / touch.path
        inside = touch.sources and path.is_dir() and not (touch.keeps_link and path.is_symlink())
        names = [path.resolve() / os.path.basename(source.path) for source in touch.sources] if inside else [path]
        covered += [(str(name), touch) for name in names]
    before = state()
    subprocess.run(command, shell=True, cwd=tmp_path, check=True)
    changed = {
        path for path, _ in before.items() ^ state().items() if before.get(path) is not True or not os.path.exists(path)
    }
    assert changed and not found.gaps
    for path in changed:
        assert any(
            path == name
            or (touch.recursive and path.startswith(name + "/"))
            or (touch.parents and name.startswith(path + "/"))
            for name, touch in covered
        ), path

"""Random changes to a tree, with names and modes that are hard to get right."""

import contextlib
import os
import shutil

from tests.undo.checkpoints.helpers import picture, sh

NAMES = [
    *(
        "a",
        "b",
        "c",
        "a.txt",
        "a b",
        " ",
        "-rf",
        "--",
        "-",
        "*",
        "?",
        "[a]",
        "a\\",
        "\\n",
        "'",
        '"q"',
        "$(x)",
        "!",
        "(",
    ),
    *("line\nbreak", "\n", "end\n", "cr\r", "\t", "a|b", "a,b", "%41", ":x", "é", "e\u0301", "x" * 255, "@@ -1 @@"),
    *(os.fsdecode(b"\xff\x81\x88"), ".GIT", "git~1", ".gitmodules", ".gitattributes", ".gitkeep", "#end", "0"),
]
CONTENTS = [b"", b"one\n", b"two\n", b"a\r\nb\n", b"$Id$\n", b"\0\xff", b"* text eol=crlf ident filter=x\n"]
FILE_MODES = [0o644, 0o600, 0o755, 0o400, 0o664, 0o4755, 0o2750, 0o777]
FOLDER_MODES = [0o755, 0o700, 0o2775, 0o1777, 0o555, 0o500]


@contextlib.contextmanager
def writable(folder):
    mode = folder.stat().st_mode
    folder.chmod(mode | 0o200)
    yield
    folder.chmod(mode)


def remove(path):
    if path.is_dir() and not path.is_symlink():
        sh(path, "chmod -R u+w .")
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def damage(chance, root, outside):
    paths = [root / name for name in sorted(picture(root))]
    folder = chance.choice([path for path in paths if path.is_dir() and not path.is_symlink()])
    path = chance.choice(paths[1:]) if paths[1:] and chance.random() < 0.4 else folder / chance.choice(NAMES)
    if path == root:
        return
    action = chance.choice(["file", "file", "file", "folder", "folder", "link", "remove", "chmod", "edit", "move"])
    with writable(path.parent):
        if action in ("file", "folder", "link", "remove"):
            remove(path)
        if action == "file":
            path.write_bytes(chance.choice(CONTENTS))
        elif action == "folder":
            path.mkdir()
        elif action == "link":
            path.symlink_to(chance.choice([str(outside), str(outside / "a"), ".", "..", *NAMES]))
        elif action == "move" and os.path.lexists(path) and not os.path.lexists(moved := path.with_name("moved")):
            path.rename(moved)
        elif action == "edit" and path.is_file() and not path.is_symlink():
            before = path.stat()
            path.chmod(0o600)
            path.write_bytes(chance.randbytes(before.st_size))
            path.chmod(before.st_mode)
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        if action in ("file", "folder", "chmod") and path.exists() and not path.is_symlink():
            path.chmod(chance.choice(FOLDER_MODES if path.is_dir() else FILE_MODES))

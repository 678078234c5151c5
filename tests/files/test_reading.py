import base64
import os
import re
import sys
import tracemalloc

import pytest

from shellkeep.errors import InvalidRequest, Refused, ShellkeepError
from shellkeep.files.editing import Replacement


async def test_a_file_is_read_in_numbered_pages(files, place):
    place.sh("seq 3000 > small; seq 100000 > large; printf 'a\\nb' > short; : > empty")
    assert await files.read("short") == "1\ta\n2\tb"
    assert await files.read("empty") == "[The file is empty.]"
    offset, seen = 1, []
    while offset:
        page = await files.read("small", offset)
        assert len(page) <= 8000
        seen += re.findall(r"^(\d+)\t\1$", page, re.MULTILINE)
        offset = (more := re.search(r"offset=(\d+)", page)) and int(more[1])
    assert seen == [str(number) for number in range(1, 3001)]
    assert (await files.read("large", 70000, 2)).startswith("70000\t70000\n70001\t70001\n[Lines 70000-70001 of ")
    assert await files.read("large", 100000) == "100000\t100000"
    for name in ("small", "large"):
        assert "past the end" in await files.read(name, 100001)


async def test_what_is_not_a_text_file_is_named(files, place):
    place.sh("mkfifo pipe; mkdir -p sub/inner; echo A=1 > sub/.env; printf 'a\\0b' > bin; ln -s loop loop")
    assert "binary file of 3 bytes" in await files.read("bin")
    assert re.fullmatch(r"-.* \.env\nd.* inner", await files.read("sub"))
    assert await files.read("sub/inner") == "[The folder is empty.]"
    cases = {
        "pipe": "named pipe",
        "/dev/zero": "device",
        "loop": "/loop leads",
        "no": "not exist",
        "bin/a": "not a folder",
    }
    for path, words in cases.items():
        with pytest.raises(InvalidRequest, match=words):
            await files.read(path)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
async def test_kernel_files_are_read_although_they_have_no_size(files, place):
    if not place.has_proc:
        pytest.skip("needs /proc")
    assert (await files.read("/proc/meminfo")).startswith("1\tMemTotal")
    assert " /proc proc " in await files.read("/proc/mounts", limit=500)


async def test_a_long_listing_is_paged(local, folder):
    for number in range(400):
        (folder / f"{number:03}").touch()
    following = int(re.search(r"offset=(\d+)", await local.read("."))[1])
    assert (await local.read(".", following, 1)).splitlines()[0].endswith(f" {following - 1:03}")


async def test_huge_files_and_lines_take_little_memory(local, folder):
    with (folder / "huge").open("w") as file:
        file.writelines(["first\n", *["x" * 1_000_000] * 40, "\nlast\n"])
    await local.read("huge")
    tracemalloc.start()
    pages = [await local.read("huge", offset) for offset in (1, 2, 3)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert pages[0].startswith("1\tfirst\n") and "offset=2" in pages[0]
    assert len(pages[1]) < 2300 and "more characters" in pages[1] and "offset=3" in pages[1]
    assert pages[2] == "3\tlast"
    assert peak < 8_000_000


@pytest.mark.parametrize("padding", [0, 100_000])
async def test_a_page_that_starts_inside_a_private_key_shows_none_of_it(local, folder, padding):
    body = base64.encodebytes(os.urandom(1710)).decode()
    label = "RSA PRIVATE " + "KEY-----\n"
    (folder / "notes").write_text("filler\n" * padding + f"-----BEGIN {label}{body}-----END {label}after\n")
    page = await local.read("notes", padding + 10)
    assert not any(line in page for line in body.split())
    assert page.startswith(f"{padding + 10}\t[REDACTED:") and page.endswith(f"{padding + 33}\tafter")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
async def test_secrets_are_masked_in_every_encoding(local, folder, password, encoding):
    (folder / "a").write_bytes(
        f"name=é上\r\npassword={password}\r\n\x1b[1mtoken\x1b[0m={password}\r\n".encode(encoding)
    )
    page = await local.read("a")
    assert page.startswith("1\tname=é上\n2\tpassword=[REDACTED:") and password not in page and "CRLF" in page


async def test_a_large_utf16_file_keeps_its_line_numbers(local, folder):
    (folder / "a").write_text("".join(f"上{number}\n" for number in range(1, 40001)), "utf-16")
    assert await local.read("a", 40000) == "40000\t上40000\n[The file has UTF-16-LE with a byte-order mark.]"


async def test_odd_names_are_just_names(files, place):
    for name in ("-n", "a b'c\"$(x)*", "new\nline\n", "é\\"):
        await files.apply(await files.plan_write(name, content="x"))
        assert await files.read(name) == "1\tx"
    place.sh("ln -s 'new\nline\n' link")
    assert await files.read("link") == "1\tx"


async def test_credentials_are_blocked_by_any_name(files, place):
    place.sh("mkdir -p a/b; echo A=1 | tee .env plain .env.example; ln -s ../../.env a/b/x; ln -s a/b deep")
    place.sh("ln -s plain .env.local; ln -s .ssh/authorized_keys dangling")
    for path in (".env", "a/../.env", "deep/x", "deep/../../.env", ".env.local", "dangling"):
        for attempt in (
            files.read(path),
            files.plan_write(path, content=""),
            files.plan_edits(path, [Replacement("A", "B")]),
        ):
            with pytest.raises(Refused, match="blocked"):
                await attempt
    assert await files.read(".env.example") == "1\tA=1"
    assert (await files.plan_write("a/.env", content="A=1\n")).creates


async def test_roots_confine_every_path(files_on, machine, place):
    place.sh("mkdir in in2; echo x | tee in/a in2/a; ln -s ../in2 in/out; ln -s in root")
    files = files_on(machine, place.folder, roots=[f"{place.folder}/root/"])
    assert await files.read("in/a") == "1\tx"
    for path in ("in2/a", "in/out/a", "in/../in2/a", "in/new/../../b", "in/out/new"):
        for attempt in (files.read(path), files.plan_write(path, content="")):
            with pytest.raises(Refused, match="file_roots"):
                await attempt
    with pytest.raises(Refused):
        await files_on(machine, place.folder, roots=[]).read("in/a")


async def test_the_tilde_is_the_home_folder(files_on, local_machine, folder):
    (folder / "a").write_text("x")
    files = files_on(local_machine, "~/work")
    assert await files.read("a") == await files.read("~/work/a") == "1\tx"


@pytest.mark.parametrize("arguments", [("",), ("a\0",), ("\ud800",), ("a" * 5000,), ("~me/a",), (".", -1), (".", 1, 0)])
async def test_bad_arguments_get_one_line(local, arguments):
    with pytest.raises(ShellkeepError) as caught:
        await local.read(*arguments)
    assert "\n" not in str(caught.value) and str(caught.value).encode()

import io
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shellkeep.copying.archive import BadArchive, Repacker
from shellkeep.errors import ShellkeepError

FILE, FOLDER, LINK, HARD = tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE


def archive(*members, form=tarfile.GNU_FORMAT):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=form) as tar:
        for name, kind, text in members:
            member = tarfile.TarInfo(name)
            member.type, member.mode = kind, 0o755
            member.size, member.linkname = (len(text), "") if kind == FILE else (0, text)
            tar.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


def repacked(data, piece=1 << 16, omit=lambda *_: None):
    packer = Repacker(omit)
    output = b"".join(packer.feed(data[at : at + piece]) for at in range(0, len(data), piece)) + packer.finish()
    with tarfile.open(fileobj=io.BytesIO(output)) as tar:
        return [(m.name, m.type, tar.extractfile(m).read().decode() if m.isreg() else m.linkname) for m in tar]


@pytest.mark.parametrize("piece", [1, 511, 1 << 16])
@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT, tarfile.USTAR_FORMAT])
def test_each_format_gives_the_same_members_with_links_last(form, piece):
    deep = "./" + "é" * 40
    far = "/far" * (5 if form == tarfile.USTAR_FORMAT else 80)
    members = [(deep, FOLDER, ""), (f"{deep}/{'n' * 90}", FILE, "x" * 513), ("./a", FILE, ""), ("./b", HARD, "./a")]
    link = ("./link", LINK, far)
    assert repacked(archive((".", FOLDER, ""), link, *members, form=form), piece) == [*members, link]


@pytest.mark.parametrize(
    "members",
    [
        [("../out", FILE, "x")],
        [("/tmp/out", FILE, "x")],
        [("a", FOLDER, ""), ("a/../../out", FILE, "x")],
        [("a", LINK, "/tmp"), ("a/out", FILE, "x")],
        [("a", LINK, "/tmp/out"), ("a", FILE, "x")],
        [("a", FOLDER, ""), ("a", LINK, "/tmp")],
        [("a", HARD, "/etc/hosts")],
        [("a", HARD, "../out")],
        [("a", HARD, "later")],
        [(".", LINK, "/tmp")],
        [("a", b"D", "")],
    ],
)
def test_an_archive_that_could_write_outside_is_refused(members):
    with pytest.raises(BadArchive):
        repacked(archive(*members))


def test_a_cut_archive_is_refused():
    with pytest.raises(BadArchive, match="no end"):
        repacked(archive(("a", FILE, "x"))[:1024])


def test_what_is_left_out_takes_its_contents_and_other_names_along():
    members = [("d", FOLDER, ""), ("d/a", FILE, "x"), ("b", HARD, "d/a"), ("c", FILE, "y"), ("p", tarfile.FIFOTYPE, "")]
    assert repacked(archive(*members), omit=lambda name, _: "no" if name == "d" else None) == [("./c", FILE, "y")]


@given(st.lists(st.tuples(st.integers(0, 3000), st.binary(min_size=1, max_size=6)), max_size=6))
def test_a_damaged_archive_is_refused_or_stays_inside(damage):
    data = bytearray(
        archive(("d", FOLDER, ""), ("d/" + "é" * 60, FILE, "x"), ("l", LINK, "d"), form=tarfile.PAX_FORMAT)
    )
    for at, junk in damage:
        data[at : at + len(junk)] = junk
    packer = Repacker(lambda *_: None)
    try:
        output = packer.feed(bytes(data)) + packer.finish()
    except ShellkeepError:
        return
    with tarfile.open(fileobj=io.BytesIO(output)) as tar:
        assert all(name.startswith("./") and ".." not in name.split("/") for name in tar.getnames())

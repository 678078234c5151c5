import re

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from shellkeep.content.diffing import MAX_CHARS, _greedy_blocks, changed_blocks, unified
from shellkeep.content.text import FileText
from shellkeep.errors import InvalidRequest, Refused, ShellkeepError
from shellkeep.files.editing import Replacement, edit
from shellkeep.output.redact import MASK, Redactor

SPANS = Redactor().spans


def edited(data, old, new, replace_all=False):
    return edit(FileText(data, SPANS), old, new, replace_all=replace_all, find_secrets=SPANS).data


def shown(data):
    return FileText(data, SPANS).view.string


def diff(old, new):
    return unified(FileText(old.encode(), SPANS), FileText(new.encode(), SPANS), {}, ("a", "b"))


@pytest.mark.parametrize(
    ("data", "old", "new", "expected"),
    [
        (b"a\r\nb\r\nc", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\nc"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "A\nb\nC\nD", b"A\r\nb\nC\r\nD\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\nb\n", "a\r\nb", "a\r\nc", b"a\nc\n"),
        (b"a\r\nb\r\n", "a\r\n", "a\n", b"a\nb\r\n"),
        (b"a\rb\r", "a\nb", "a\nx\nb", b"a\rx\rb\r"),
        (b"\xef\xbb\xbfa=1", "a=1", "b=2", b"\xef\xbb\xbfb=2"),
        (b"caf\xe9=1\n\xff", "1", "2", b"caf\xe9=2\n\xff"),
        (b"caf\xe9=1\n", "caf\ufffd=1", "caf\ufffd=2", b"caf\xe9=2\n"),
        (b"\x1b[1ma\n", "\u241b[1ma", "\u241b[1mb", b"\x1b[1mb\n"),
        (b"\xfe\xff" + "a\r\né".encode("utf-16-be"), "a\né", "😀\né", b"\xfe\xff" + "😀\r\né".encode("utf-16-be")),
    ],
)
def test_only_the_matched_bytes_change(data, old, new, expected):
    assert edited(data, old, new) == expected


@given(*[st.text("ab\né", max_size=size) for size in (30, 4, 6)], st.sampled_from(["\n", "\r\n"]))
def test_replace_all_agrees_with_plain_replacement(text, old, new, line_end):
    text += "\n"
    assume(old and old in text and old != new)
    expected = text.replace(old, new).replace("\n", line_end).encode()
    assert edited(text.replace("\n", line_end).encode(), old, new, replace_all=True) == expected


def test_no_match_shows_the_nearest_lines():
    with pytest.raises(InvalidRequest, match=r"white space.*nearest lines:\n2\t\tlisten  80;"):
        edited(b"server {\n\tlisten  80;\n}\n", "server {\n  listen 80;", "x")


@pytest.mark.parametrize(("data", "cause"), [(b"a  \r\nb\t\r\n", "end in spaces"), (b"", "is empty")])
def test_no_match_names_a_cause_that_cannot_be_seen(data, cause):
    with pytest.raises(InvalidRequest, match=cause):
        edited(data, "a\nb", "x")


def test_several_matches_show_their_lines():
    with pytest.raises(InvalidRequest, match="2 times, at lines 1, 3"):
        edited(b"x\ny\nx\n", "x", "z")
    with pytest.raises(InvalidRequest, match="2 times, at line 1"):
        edited(b"aaa", "aa", "z")


@pytest.mark.parametrize(("old", "new"), [("", "a"), ("a", "a"), ("a", "x" * 11_000_000), ("a\ufffdb", "x\ufffdy")])
def test_senseless_edits_are_refused(old, new):
    with pytest.raises(InvalidRequest):
        edited(b"a\xe9b", old, new)


def test_text_around_a_secret_can_be_edited(password):
    data = f"host: a\r\npassword: {password}\r\nport: 1\r\n".encode()
    view = shown(data)
    assert password not in view
    changed = view.replace("host: a", "host: b").replace("port: 1", "x: y\nport: 2")
    assert edited(data, view, changed) == f"host: b\r\npassword: {password}\r\nx: y\r\nport: 2\r\n".encode()
    assert edited(data, "password:", "db_password:") == data.replace(b"password", b"db_password")
    assert edited(data, view.splitlines()[1] + "\n", "") == b"host: a\r\nport: 1\r\n"


def test_a_mask_is_never_written_and_a_secret_never_uncovered(password):
    data = f"a_password: {password}\nb_password: {password[::-1]}\nc: 1\n".encode()
    first, second, _ = shown(data).splitlines()
    mask = first.split()[1]
    for old, new in [
        ("c: 1", f"c: {mask}"),
        (first, f"{first}\n{first}"),
        (f"{first}\n{second}\n", f"{second}\n{first}\n"),
        (f"{first}\n{second}", f"{second}\n{first}"),
        ("a_password", "colour"),
        (first, f"colour: {mask}"),
    ]:
        with pytest.raises(Refused):
            edited(data, old, new)
    with pytest.raises(InvalidRequest, match="not found"):
        edited(data, "REDACTED", "x", replace_all=True)


async def test_only_a_masks_word_tells_a_right_guess_from_a_wrong_one(local, folder, password):
    async def answers():
        seen = []
        for plan in (
            local.plan_edits("a", [Replacement(f"password: {password[:4]}", "x")]),
            local.plan_edits("a", [Replacement(password, "x")]),
            local.plan_edits("a", [Replacement((await local.read("a")).partition("\t")[2], f"password: {password}")]),
            local.plan_write("a", content=f"password: {password}\n"),
        ):
            try:
                seen.append((await plan).diff)
            except ShellkeepError as error:
                seen.append(str(error))
        return [MASK.sub("[mask]", answer) for answer in seen]

    (folder / "a").write_text(f"password: {password}\n")
    right = await answers()
    (folder / "a").write_text(f"password: z9{password[::-1]}\n")
    assert await answers() == right
    assert password not in "".join(right)


async def test_a_write_keeps_masks_out_but_for_those_that_were_real_text(local, folder, password):
    (folder / "a").write_text(f"Secrets show as [REDACTED:kind].\npassword: {password}\n")
    with pytest.raises(Refused, match="mask"):
        await local.plan_write("a", content=shown((folder / "a").read_bytes()))
    assert "+more" in (await local.plan_write("a", content="Secrets show as [REDACTED:kind].\nmore\n")).diff
    change = await local.plan_edits("a", [Replacement("show", "appear")])
    assert "\n password: [REDACTED:" in change.diff and password not in change.diff + repr(change)


def test_the_diff_is_unified():
    lines = [f"{number}\n" for number in range(1, 21)]
    assert diff("".join(lines), "".join(["0\n", *lines[:-1], "x"])) == (
        "--- a\n+++ b\n@@ -1,3 +1,4 @@\n+0\n 1\n 2\n 3\n"
        "@@ -17,4 +18,4 @@\n 17\n 18\n 19\n-20\n+x\n\\ No newline at end of file"
    )


def test_a_large_diff_is_cut_but_shows_both_sides_and_the_change_in_a_long_line():
    text = diff("".join(f"a{n}\n" for n in range(50_000)), "".join(f"b{n}\n" for n in range(60_000)))
    assert len(text) < MAX_CHARS + 200 and "+b0\n" in text and "50,000 lines are removed and 60,000 added" in text
    assert re.search(r"-\[.*xoldx.*\n\+\[.*xnewx", diff(*(f"{'x' * 9000}{w}{'x' * 9000}\n" for w in ("old", "new"))))


@pytest.mark.parametrize("compare", [changed_blocks, _greedy_blocks])
@given(old=st.lists(st.sampled_from("abcd")), new=st.lists(st.sampled_from("abcd")))
def test_the_blocks_turn_old_into_new(compare, old, new):
    result = list(old)
    for start, end, new_start, new_end in reversed(list(compare(old, new))):
        result[start:end] = new[new_start:new_end]
    assert result == new


def test_a_failed_match_of_several_lines_shows_that_passage():
    source = b"def a():\n    return 1\n\ndef b():\n    x = 2\n    return 1\n"
    with pytest.raises(InvalidRequest, match=r"lines:\n5\t    x = 2\n6\t    return 1"):
        edited(source, "def b():\n    x = 3\n    return 1\n", "")


@pytest.mark.parametrize(("encoding", "word"), [("cp1252", "“café”"), ("shift_jis", "表示ソ")])
def test_a_legacy_encoding_takes_ascii_edits_only(encoding, word):
    data = f"{word}name = 1\n".encode(encoding)
    assert edited(data, "name = 1", "name = 2") == f"{word}name = 2\n".encode(encoding)
    with pytest.raises(InvalidRequest, match=r"not UTF-8.*iconv"):
        edited(data, "1", "é")


def test_half_a_shift_jis_character_is_no_match():
    with pytest.raises(InvalidRequest, match="line 2 starts in the middle of a character"):
        edited("a\\b\n表\n".encode("shift_jis"), "\\", "/", replace_all=True)


async def test_several_edits_are_made_in_order_or_not_at_all(open_engine, work, password):
    keep = await open_engine(ask="never")
    (work / "a").write_text(before := f"one\npassword: {password}\ntwo two\n")
    edits = [{"old_string": "one", "new_string": "1\n2"}, {"old_string": "two", "new_string": "2", "replace_all": True}]
    with pytest.raises(InvalidRequest, match=r"Edit 3 of 3 failed, so none was made.*matches 3 times"):
        await keep.server_file_edit("a", edits=[*edits, {"old_string": "2", "new_string": "3"}])
    for arguments in ({}, {"old_string": "one"}, {"edits": []}, {"edits": edits, "new_string": "x"}):
        with pytest.raises(InvalidRequest, match="Give either"):
            await keep.server_file_edit("a", **arguments)
    assert (work / "a").read_text() == before
    done = await keep.server_file_edit("a", edits=[*edits, {"old_string": "1\n2", "new_string": "3"}])
    assert (work / "a").read_text() == f"3\npassword: {password}\n2 2\n"
    assert "4 replacements" in done.result and "\n password: [REDACTED:password]\n" in done.result

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shellkeep.undo.checkpoints.listing import END, Listing

name = st.lists(st.sampled_from([b"a", b"\n", b"+", b"@@ -1 +1 @@", b"/\n", b"\\"]), max_size=4).map(b"".join)
listing = st.lists(name.map(lambda text: b"f|" + text + b"x"), max_size=8, unique=True)


@pytest.mark.parametrize("differ", [["diff"], ["git", "diff", "--no-index", "--no-ext-diff", "--no-color"]])
@given(old=listing, new=listing)
def test_a_delta_gives_the_records_that_changed_even_if_they_span_lines(tmp_path, differ, old, new):
    for file, records in (("old", old), ("new", new)):
        (tmp_path / file).write_bytes(b"".join(record + END for record in records))
    copy = Listing((tmp_path / "old").read_bytes())
    delta = copy.patch(subprocess.run([*differ, "-a", "-U0", "old", "new"], cwd=tmp_path, capture_output=True).stdout)
    assert copy.records() == new
    assert delta == (set(old) - set(new), set(new) - set(old))

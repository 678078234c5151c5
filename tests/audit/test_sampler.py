from hypothesis import given
from hypothesis import strategies as st

from shellkeep.audit.sampler import BURST_CHARS, CHARS_PER_SEC, END_CHARS, GLIMPSE_CHARS, Sampler

writes = st.tuples(st.sampled_from(["stdout", "stderr"]), st.sampled_from([1, 7, 900, 7999, 8000, 8001, 50_000]))


@given(st.lists(writes | st.sampled_from([0.0, 0.06, 3.0]), max_size=25))
def test_every_character_is_kept_in_its_place_or_counted_as_skipped(steps):
    sampler, now, pieces = Sampler(BURST_CHARS, 0), 0, []
    whole = {"stdout": "", "stderr": ""}
    for step in steps:
        if isinstance(step, float):
            now += step
            pieces += sampler.take(now)
        else:
            stream, size = step
            text = "".join(f"{len(whole[stream]) + at}\n" for at in range(size // 2 + 1))[:size]
            whole[stream] += text
            sampler.add(stream, text)
    pieces += sampler.take_rest()
    for stream, text in whole.items():
        at = 0
        for piece in pieces:
            if piece.stream == stream:
                at += piece.skipped
                assert piece.text
                assert text.startswith(piece.text, at)
                at += len(piece.text)
        assert at == len(text)


def test_steady_output_below_the_rate_is_kept_whole():
    sampler, kept = Sampler(BURST_CHARS, 0), ""
    for tick in range(1, 1001):
        sampler.add("stdout", "x" * 899 + "\n")
        kept += "".join(piece.text for piece in sampler.take(tick * 0.06))
    assert len(kept) == 900_000


def test_a_flood_keeps_to_the_rate_and_does_not_drown_stderr():
    sampler, pieces = Sampler(BURST_CHARS, 0), []
    for tick in range(1, 101):
        sampler.add("stdout", "y\n" * 100_000)
        if tick == 50:
            sampler.add("stderr", "disk is failing\n")
        pieces += sampler.take(tick * 0.06)
    pieces += sampler.take_rest()
    assert sum(len(piece.text) for piece in pieces) <= BURST_CHARS + 6 * CHARS_PER_SEC + GLIMPSE_CHARS + END_CHARS
    assert ("stderr", "disk is failing\n", 0) in pieces
    assert len(pieces) > 6 / 0.2

from hypothesis import given
from hypothesis import strategies as st

from shellkeep.shell.framing import Deframer, Frame, FrameKind

TOKEN = "0123456789abcdef"
OPENING = b"\x1e" + TOKEN.encode()
OUTPUT = st.lists(st.sampled_from([b"a", b"\0", b"\n", b"\x1e", OPENING[:9] + b"!"]), max_size=6).map(b"".join)


def deframe(chunks):
    deframer, merged = Deframer(TOKEN), []
    for event in (event for chunk in chunks for event in deframer.feed(chunk)):
        if isinstance(event, bytes) and merged and isinstance(merged[-1], bytes):
            merged[-1] += event
        else:
            merged.append(event)
    return merged


@given(OUTPUT, OUTPUT)
def test_output_and_frames_come_apart_wherever_the_stream_is_split(first, second):
    stream = first + OPENING + b"nonce001S\x1ea\nb\0" + second + OPENING + b"nonce001E0\0"
    expected = [first, Frame("nonce001", FrameKind.STATE, b"\x1ea\nb"), second, Frame("nonce001", FrameKind.END, b"0")]
    expected = [event for event in expected if event]
    assert deframe(bytes([byte]) for byte in stream) == expected
    for cut in range(len(stream)):
        assert deframe([stream[:cut], stream[cut:]]) == expected


def test_a_frame_cut_short_does_not_swallow_the_next():
    stream = OPENING + b"nonce001Sdeclare -x HAL" + OPENING + b"worker01D137\0"
    assert deframe([stream]) == [Frame("worker01", FrameKind.DIED, b"137")]

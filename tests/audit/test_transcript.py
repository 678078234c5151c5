from hypothesis import given
from hypothesis import strategies as st

from shellkeep.audit.transcript import Transcript

KINDS = "call located verdict previewed approved refused started output diff checkpoint job finished failed job_ended"
FIELDS = "time tool host user folder session command risk reasons text stream skipped by reason message exit_code"
values = st.text("\x1b\x9b\r\n\x07\u202e\ud800a", max_size=5) | st.integers() | st.none() | st.lists(st.just("\x1b"))


def render(*events, alive=()):
    transcript = Transcript(colour=False)
    for call, kind, fields in events:
        transcript.add({"server": "a", "call": call, "event": kind, **fields})
    transcript.settle(set(alive), last=True)
    return transcript.take()


@given(st.lists(st.tuples(st.sampled_from(KINDS.split()), st.dictionaries(st.sampled_from(FIELDS.split()), values))))
def test_whatever_the_events_hold_only_printable_text_comes_out(events):
    assert render((1, "call", {}), *((1, *event) for event in events)).replace("\n", "").isprintable()


def test_overlapping_calls_say_whose_lines_follow():
    text = render(
        (1, "call", {"tool": "server_run", "command": "make\nmake install"}),
        (1, "verdict", {"risk": "change", "reasons": ["make runs a makefile"]}),
        (1, "output", {"stream": "stdout", "text": "buil"}),
        (1, "output", {"stream": "stdout", "text": "ding"}),
        (2, "call", {"tool": "docker_exec", "host": "web1", "command": "ls"}),
        (2, "finished", {"exit_code": 0, "duration_ms": 3.2}),
        (1, "output", {"stream": "stderr", "skipped": 1200, "text": "oops\n"}),
        (1, "finished", {"exit_code": 124, "timed_out": True, "duration_ms": 2500.0}),
    )
    assert text.replace("unknown time  ", "").splitlines() == [
        "server_run  [change]",
        "  $ make",
        "  > make install",
        "  why: make runs a makefile",
        "  | building",
        "web1  docker_exec",
        "  $ ls",
        "  exit 0, 3 ms",
        r"server_run  (continued) make\nmake install",
        "  [1,200 characters of stderr not logged]",
        "  ! oops",
        "  timed out, 2.5 s",
    ]


def test_an_unfinished_call_is_running_only_while_its_server_lives():
    events = [(1, "call", {}), (1, "previewed", {"text": "rm"}), (1, "started", {})]
    assert render(*events, alive="a").endswith("still running\n")
    assert "interrupted" in render(*events)
    assert "interrupted" not in render(*events[:2])

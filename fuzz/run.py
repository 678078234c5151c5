"""Coverage-guided fuzzing of our own parsers: python fuzz/run.py PARSER [libFuzzer options]. Nothing is ever run."""

import contextlib
import hashlib
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["shellkeep"]):
    from shellkeep.errors import InvalidRequest
    from shellkeep.gate.classify import classify
    from shellkeep.gate.programs import builtins, files, find, git, launchers, remote, scripts, system  # noqa: F401
    from shellkeep.output.clean import Cleaner
    from shellkeep.output.redact import Redactor
    from shellkeep.output.scrub import Scrubber
    from shellkeep.quoting import join, split_words
    from shellkeep.shell.framing import Deframer

TOKEN = "tok"
SECRET = "Zq" + hashlib.sha256(b"made up").hexdigest()[:18]
RULES = Path(__file__).parent.parent / "src/shellkeep/gate/rules"


def pieces(data):
    """The rest of `data`, cut at a step that its first byte chooses."""
    step = data[0] % 7 + 1 if data else 1
    return data[1:], [data[start : start + step] for start in range(1, len(data), step)]


def syntax(data):
    text = data.decode(errors="replace")
    with contextlib.suppress(InvalidRequest):
        verdict = classify(text)
        assert verdict.parsed or verdict.risk == "destructive"
    with contextlib.suppress(InvalidRequest):
        words = split_words(text)
        assert split_words(join(words)) == words


def framing(data):
    def flat(chunks):
        deframer = Deframer(TOKEN)
        events = [event for chunk in chunks for event in deframer.feed(chunk)]
        return [item for event in events for item in (event if isinstance(event, bytes) else [event])]

    whole, chunks = pieces(data)
    assert flat(chunks) == flat([whole])


def escapes(data):
    whole, chunks = pieces(data)
    cleaner = Cleaner()
    cleaned = b"".join(map(cleaner.feed, chunks)) + cleaner.finish()
    assert cleaned == Cleaner().whole(whole)
    assert "\x1b" not in cleaned.decode()


def redaction(data):
    whole, chunks = pieces(data.replace(b"\x01", SECRET.encode()))
    redactor = Redactor([SECRET])
    scrubber = Scrubber(redactor)
    shown = b"".join(scrubber.feed(chunk).text for chunk in chunks) + scrubber.finish().text
    assert SECRET not in shown.decode()
    text = whole.decode(errors="replace")
    masked = redactor.redact(text)
    assert (SECRET in masked, masked.count("\n")) == (False, text.count("\n"))


def seeds(parser):
    if parser is syntax:
        cases = (RULES.parents[3] / "tests/cases/risk.tsv").read_text().replace("\t", "\n> ")
        lines = "".join([cases, *(path.read_text() for path in RULES.glob("*.rules"))]).splitlines()
        return [line.strip()[2:].replace("⏎", "\n").encode() for line in lines if line.strip().startswith("> ")]
    return [
        b"\x02out\x1etok00000000E0\0\x1etok00000000Sx",
        b"\x02a\x1b[31mb\x1b[2K\rc\x08d\x1b]0;title\x07\xc3\xa9\r\n",
        b'\x02password: "\x01"\nAuthorization: Bearer x\nhttps://u:p@h --token=a mysql -pa',
        b"\x02-----BEGIN " + b"PRIVATE KEY-----\nAAAA\n",
    ]


def main():
    parser = {each.__name__: each for each in (syntax, framing, escapes, redaction)}[sys.argv[1]]
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds(parser)):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([sys.argv[0], "-timeout=5", "-max_len=512", *sys.argv[2:], corpus], parser)
        atheris.Fuzz()


main()

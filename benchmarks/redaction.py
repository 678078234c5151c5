"""Speed and memory of the output pipeline (clean, redact, store, budget), in process.

Run `python -m benchmarks.redaction`. Times are the best of three, in CPU seconds, so other load matters little.
"""

import argparse
import base64
import random
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

from shellkeep.output.budget import Budget
from shellkeep.output.capture import Capture
from shellkeep.output.redact import Redactor
from shellkeep.output.store import OutputStore

CHUNK = 64 * 1024
SAMPLE = 32 * CHUNK


def server_log(rng: random.Random, error_share: float) -> bytes:
    lines = []
    for number in range(SAMPLE // 80):
        stamp = f"2026-03-01T10:{number // 60 % 60:02}:{number % 60:02}.{rng.randrange(1000):03}Z"
        request = f"request={rng.getrandbits(48):012x}"
        if rng.random() < error_share:
            lines.append(f"{stamp} ERROR worker-{number % 8} {request} upstream timed out after {number % 900} ms\n")
        else:
            path = f"/api/v1/{rng.choice(['items', 'users', 'orders', 'auth/token'])}/{rng.randrange(10**6)}"
            lines.append(f"{stamp} INFO worker-{number % 8} {request} GET {path} status=200 took={number % 300}ms\n")
    return "".join(lines).encode()


def samples(rng: random.Random) -> dict[str, bytes]:
    log = server_log(rng, 0.01)
    return {
        "log, 1% errors": log,
        "log, no errors": server_log(rng, 0),
        "seq": b"".join(b"%d\n" % number for number in range(10**6, 10**6 + SAMPLE // 8)),
        "yes": b"y\n" * (SAMPLE // 2),
        "base64": base64.encodebytes(rng.randbytes(SAMPLE)),
        "one line": b"x" * SAMPLE,
        "log, CRLF": log.replace(b"\n", b"\r\n"),
        "log, coloured": log.replace(b"INFO", b"\x1b[32mINFO\x1b[0m"),
        "progress bar": b"".join(b"\r\x1b[2K%d%% [=====>    ]" % (step % 100) for step in range(SAMPLE // 20)),
        "an error on every line": b"error: retry 17 failed\n" * (SAMPLE // 23),
        "a secret on every line": log.replace(b"request=", b"password="),
        "a secret on every short line": b"".join(
            b"DB_PASSWORD=%016x\n" % rng.getrandbits(64) for _ in range(SAMPLE // 29)
        ),
        "random bytes": rng.randbytes(SAMPLE),
    }


def run(store: OutputStore, redactor: Redactor, chunks: Iterable[bytes], budget: Budget | None = None) -> None:
    capture = Capture(store, redactor, budget)
    for chunk in chunks:
        capture.feed("stdout", chunk)
    capture.finish()


def speed(store: OutputStore, redactor: Redactor, sample: bytes, size: int, budget: Budget | None = None) -> float:
    """MB/s over `size` bytes, or over as much as half a second allows."""
    chunks = [sample[start : start + CHUNK] for start in range(0, len(sample), CHUNK)]
    best = 0.0
    for _ in range(3):
        capture, fed, start = Capture(store, redactor, budget), 0, time.process_time()
        while fed < size and time.process_time() - start < 0.5:
            for chunk in chunks:
                capture.feed("stdout", chunk)
            fed += len(sample)
        capture.finish()
        best = max(best, fed / 1e6 / (time.process_time() - start))
    return best


def peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mb", type=int, default=50, help="size of each timed output")
    parser.add_argument("--flood-mb", type=int, default=1000, help="size of each output in the memory trial")
    options = parser.parse_args()
    rng, redactor, size = random.Random(1), Redactor(), options.mb * 10**6
    with tempfile.TemporaryDirectory() as folder:
        store = OutputStore(Path(folder), 512 << 20)
        times = []
        for _ in range(5000):
            start = time.perf_counter()
            run(store, redactor, [b"hi\n"])
            times.append(time.perf_counter() - start)
        print(f"{'hi, first':32}{times[0] * 1e3:8.1f} ms\n{'hi, median':32}{statistics.median(times) * 1e6:8.1f} µs")

        before = peak_mb()  # first, while the peak is still the process's own
        for chunk in (b"one line of a long log, much like the others in it, only longer\n" * 1024, b"x" * CHUNK):
            run(store, redactor, [chunk] * (options.flood_mb * 10**6 // CHUNK))
        print(f"{'memory, lines and then one line':32}{peak_mb() - before:8.1f} MB more")

        texts = samples(rng)
        for name, sample in texts.items():
            print(f"{name:32}{speed(store, redactor, sample, size):8.0f} MB/s")
        log = texts["log, 1% errors"]
        text, start = log.decode() * 10, time.process_time()
        redactor.redact(text)
        print(f"{'log, redaction alone':32}{len(text) / 1e6 / (time.process_time() - start):8.0f} MB/s")
        knowing = redactor.including(rng.randbytes(12).hex() for _ in range(50))
        print(f"{'log, 50 known values':32}{speed(store, knowing, log, size):8.0f} MB/s")
        for name, pattern in (("log, grep for 1% of lines", "ERROR"), ("log, grep for 99% of lines", "INFO")):
            budget = Budget.model_validate({"grep": {"pattern": pattern}})
            print(f"{name:32}{speed(store, redactor, log, size, budget):8.0f} MB/s")
        store.close()


if __name__ == "__main__":
    main()

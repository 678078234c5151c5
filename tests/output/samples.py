"""Made-up secrets and output. Secrets are built at run time, so that none is in the repository."""

import base64
import random
import re
import string

from shellkeep.output.budget import Budget
from shellkeep.output.capture import Capture
from shellkeep.output.clean import Cleaner
from shellkeep.output.redact import Redactor

ALNUM = string.ascii_letters + string.digits
HEX = "0123456789abcdef"


def made_up(length, alphabet=ALNUM, seed=0):
    return "".join(random.Random(f"{length}/{seed}").choices(alphabet, k=length))


def private_key(label="RSA PRIVATE KEY", size=400):
    body = base64.b64encode(random.Random(size).randbytes(size)).decode()
    lines = [body[start : start + 64] for start in range(0, len(body), 64)]
    return "\n".join([f"-----BEGIN {label}-----", *lines, f"-----END {label}-----", ""]), lines


TOKEN = "gh" + "p_" + made_up(36)


def clean(data):
    return Cleaner().whole(data).decode()


def seq(last, first=1):
    return "".join(f"{number}\n" for number in range(first, last + 1))


def feed(capture, data, stream="stdout", chunk=65536):
    data = data.encode() if isinstance(data, str) else data
    for start in range(0, len(data), chunk):
        capture.feed(stream, data[start : start + chunk])


def run(store, stdout="", stderr="", **budget):
    capture = Capture(store, Redactor(), Budget(**budget) if budget else None)
    feed(capture, stdout)
    feed(capture, stderr, "stderr")
    return capture.finish()


def accounted_for(line):
    """The characters of a cut line that show, and those that its markers count."""
    parts = re.split(r"\n?\[… (\d+) characters (?:of line 1 )?cut …\](?:\n(?=.))?", line)
    return sum(map(len, parts[::2])) + sum(map(int, parts[1::2]))

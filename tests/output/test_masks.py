"""Which word a mask has, and what is left without one."""

import random
import subprocess
from importlib.util import find_spec
from pathlib import Path
from shutil import which

import pytest

from shellkeep.output.redact import MASK, Redactor
from shellkeep.output.scrub import Scrubber
from shellkeep.output.secrets.wording import NUMBERED
from tests.output.samples import HEX, TOKEN, made_up, private_key, run

ONE, TWO = made_up(12, seed=1), made_up(12, seed=2)
PYTHON_PACKAGES = ("anyio", "asyncssh", "click", "cryptography", "dotenv", "jwt", "pip", "rich", "starlette", "uvicorn")
NPM_PACKAGES = (
    *("npm", "npm-profile", "npm-registry-fetch", "make-fetch-happen", "pacote"),
    *("cacache", "hosted-git-info", "libnpmpublish", "node-gyp", "npm-package-arg"),
)
PLANTS = (
    '    db_password = "{}"',
    "const apiKey = '{}';",
    "# postgres://app:{}@db/app",
    "API_TOKEN={}",
    "  secret: {}",
)


def test_different_secrets_get_different_words_and_each_keeps_its_own():
    redactor = Redactor()
    assert redactor.redact(f"password={ONE} password={TWO} password={ONE}") == (
        "password=[REDACTED:password] password=[REDACTED:password_2] password=[REDACTED:password]"
    )
    assert redactor.including([ONE, TWO]).redact(f"assert {TWO} == {ONE}") == (
        "assert [REDACTED:password_2] == [REDACTED:password]"
    )


def test_a_word_tells_only_the_order_in_which_secrets_showed():
    assert Redactor([ONE, TWO]).redact(f"{ONE} {TWO}") == Redactor([ONE, TWO]).redact(f"{TWO} {ONE}")


def test_words_stay_distinct_and_steady_past_the_numbered_ones():
    redactor, text = Redactor(), "".join(f"password=pw{number:08}x\n" for number in range(NUMBERED + 500))
    masks = MASK.findall(masked := redactor.redact(text))
    assert len(set(masks)) == NUMBERED + 500
    scrubber = Scrubber(redactor)
    assert [scrubber.feed(text.encode()).text.decode() for _ in range(2)] == [masked, masked]


@pytest.mark.parametrize(
    "forms",
    [
        ["10:00:{n} INFO password={} GET /a", "10:00:{n} INFO password={} POST /b token_count=12345678"],
        ["SERVICE_{n}_PASSWORD={}", "SERVICE_{n}_PASSWORD_FILE=run1secrets", "DB_PASSWORD={}!x"],
        ["password: {}", "password: {} and more words", "password: $UNSET"],
        ['{{"password":"{}","token":"{}"}}', '{{"password":"{} {}"}}'],
        ["/a?password={}&next=1", "/a?password={}&{}", "postgres://app:{}@db:{n}/app"],
        ["pushed with gh" + "p_{}{} to origin", "pushed with ghp_short to origin", "password=swordfish ok"],
    ],
    ids=lambda forms: forms[0],
)
def test_a_secret_on_every_line_is_masked_as_each_line_would_be_alone(forms):
    rng, redactor = random.Random(1), Redactor([f"{made_up(16, seed=700)} GET"])
    lines = [rng.choice(forms).format(made_up(16, seed=n), made_up(20, HEX, n), n=n) + "\n" for n in range(1500)]
    lines[1200:1200] = [private_key()[0], "secret: |\n  password=one1two2\n  three\nend\n"]
    scrubber, data = Scrubber(redactor), "".join(lines).encode()
    streamed = b"".join(scrubber.feed(data[start : start + 5000]).text for start in range(0, len(data), 5000))
    assert streamed.decode() == "".join(map(redactor.redact, lines))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32"])
def test_wide_text_is_masked_too(store, encoding):
    shown = run(store, f"PORT=80\nDB_PASSWORD={ONE}\n".encode(encoding)).stdout.replace("\0", "")
    assert "PORT=80\nDB_PASSWORD=[REDACTED:password]\n" in shown


def test_what_the_agent_wrote_into_a_source_file_shows_but_not_in_the_record():
    redactor, source = Redactor([TWO]), f'password = "{ONE}"\ntoken = "{TOKEN}"\nsecret = "{TWO}"\n'
    redactor.allow_authored(["/app/config.yml"], source)
    assert len(MASK.findall(redactor.redact(source))) == 3
    redactor.including([]).allow_authored(["/app/test_login.py"], source)
    assert MASK.sub(TWO, masked := redactor.redact(source)) == source and TWO not in masked
    assert len(MASK.findall(redactor.for_the_record().redact(source))) == 3


def test_an_edit_does_not_unmask_the_rest_of_its_file():
    redactor, source = Redactor(), f'password = "{ONE}"\nsecret = "{TWO}"\n'
    redactor.allow_authored(["app.py"], ONE, around=source.encode())
    assert redactor.redact(source) == source.replace(TWO, "[REDACTED:secret]")


def sources(package):
    if package in PYTHON_PACKAGES:
        return sorted(Path(find_spec(package).origin).parent.rglob("*.py"))
    npm = Path(which("npm")).resolve().parent.parent
    script = "require.resolve(process.argv[1], {paths: [process.argv[2]]})"
    main = (
        npm / "index.js"
        if package == "npm"
        else subprocess.check_output(["node", "-p", script, package, npm], text=True)
    )
    return sorted(next(folder for folder in Path(main).parents if folder.name == package).glob("lib/**/*.js"))


@pytest.mark.parametrize("package", PYTHON_PACKAGES + NPM_PACKAGES)
def test_in_a_real_package_the_planted_secrets_are_masked_and_nothing_else(package):
    rng, redactor, paths = random.Random(package), Redactor(), sources(package)
    assert paths
    for path in paths:
        lines, secret = path.read_bytes().split(b"\n"), made_up(rng.randint(10, 40), seed=rng.random()) + "7"
        lines.insert(rng.randrange(len(lines)), rng.choice(PLANTS).format(secret).encode())
        data = b"\n".join(lines)
        assert [data[start:end].decode() for start, end, _ in redactor.spans(data)] == [secret], path

"""Secrets that a command may print, learnt before it runs so that even its live output is masked."""

import re
import time

from shellkeep.engine.host import secret_values
from shellkeep.engine.place import Place
from shellkeep.engine.route import Route
from shellkeep.gate.classify import Context
from shellkeep.gate.verdict import Part, Risk, Use, Verdict
from shellkeep.probes.probing import request, requests_for
from shellkeep.probes.secret_values import loaded_secrets
from shellkeep.quoting import QUOTED, unquote

_ASSIGNMENT = re.compile(rf"(?<![\w-])(\w++)=((?>[^\s;&|()'\"\\$`]++|{QUOTED})++)", re.DOTALL)
_DIVERSION = re.compile(r"(?<![0-9])>>?\s*+(?!&|/dev/|/proc/)\S|\|[^|]* (?:--password-stdin|--with-token)\b")
_DOCKER = {("docker",), ("docker-compose",), ("podman",)}
_SHOWS_ENVIRONMENT = {"config", "exec", "inspect", "logs", "run", "up"}
_USUAL_ENV_FILES = ["p.env", "g.env.*", "g*.env"]
_RUNS_CODE = re.compile(
    r"\.|source|\./.*|(.*/)?(python[0-9.]*|pytest|uv|poetry|flask|uvicorn|node|np[mx]|yarn|pnpm|bun|deno|ruby|bundle"
    r"|rails|php|go|cargo|make|just|(ba)?sh)"
)
_LOOK_AGAIN_SECS = 60
_WRITES_TEXT = (Use.WRITE, Use.EDIT)
_MOST_WRITTEN = 20


async def within_reach(text: str, verdict: Verdict, route: Route, place: Place, context: Context) -> list[str]:
    """What it assigns to secret-named variables, what it loads from files, and its containers' environment."""
    if verdict.risk is Risk.BLOCKED:
        return []
    written = [use.path for part in verdict.parts for use in part.paths if use.use in _WRITES_TEXT]
    place.redactor.allow_authored(written[:_MOST_WRITTEN], text)
    assigned = _ASSIGNMENT.findall(text) if "=" in text else ()
    secrets = secret_values({name: unquote(value) for name, value in assigned})
    files = [file for part in verdict.parts if not part.away for file in _loaded_by(part)]
    words = {word for part in verdict.parts if part.words[:1] in _DOCKER and not part.remote for word in part.words}
    if not route.container and not words.isdisjoint(_SHOWS_ENVIRONMENT):
        secrets += await route.host.container_secrets(place.machine)
        if not words.isdisjoint(("compose", "docker-compose")):  # it fills in values from the files here
            files += [*_USUAL_ENV_FILES, "g*/.env", "g*/*.env"]
    loaded = await loaded_secrets(place.machine, context, list(dict.fromkeys(files))) if files else []
    if any(map(_may_load_env, verdict.parts)) and _is_time_to_look(route, place, context):
        loaded += await loaded_secrets(place.machine, context, ["p.env", "p.env.local"], surely=False)
    route.host.hide(loaded)  # the program may write them to a log, which a later call reads
    return secrets + loaded


def _may_load_env(part: Part) -> bool:
    """A project's own code often loads the usual file by itself."""
    return bool(part.words and part.risk is not Risk.READ and not part.away and _RUNS_CODE.fullmatch(part.words[0]))


def _is_time_to_look(route: Route, place: Place, context: Context) -> bool:
    """On another machine a look costs a round trip."""
    (folder, then), now = place.env_read, time.monotonic()
    if not route.host.is_local and folder == context.folder and now - then < _LOOK_AGAIN_SECS:
        return False
    place.env_read = context.folder, now
    return True


def shows_stored_secrets(text: str, verdict: Verdict) -> bool:
    """Whether its output may be a secret store's: not if the secret goes elsewhere, and another program speaks."""
    printing = [part for part in verdict.parts if part.prints_secret]
    if not printing or all(part.risk is Risk.READ or part.prints_secret or not part.words for part in verdict.parts):
        return bool(printing)
    return not all(_is_diverted(text, part) for part in printing)


def _is_diverted(text: str, part: Part) -> bool:
    """Into a variable, a file or a login."""
    before, found, after = text.partition(part.text)
    if not found or part.text in after:
        return False
    pipeline = part.text + re.split(r"[;\n]|&&|\|\|", after, maxsplit=1)[0]
    return bool(re.search(r"""=["']?(?:\$\(|`)\s*\Z""", before[-40:]) or _DIVERSION.search(pipeline))


def _loaded_by(part: Part) -> list[str]:
    """The files whose variables it gives to a shell or a program."""
    files = [*_USUAL_ENV_FILES] if part.words[:1] == ("dotenv",) else []
    for use in part.paths:
        if use.use is Use.SOURCE:
            files += requests_for(use) if use.known else _USUAL_ENV_FILES
    for word, following in zip(part.words, (*part.words[1:], ""), strict=False):
        option, _, value = word.partition("=")
        if option in ("--env-file", "--env-file-if-exists", "--dotenv") or (word == "-e" and part.words[0] == "dotenv"):
            named = [use for use in part.paths if use.known and use.path.endswith((value or following).lstrip("./"))]
            files += [request(use) for use in named] or ["p" + (value or following)]
    return files

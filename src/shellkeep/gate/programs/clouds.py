"""Clients of clusters and clouds, whose commands are too many to list."""

import re
from itertools import pairwise, takewhile

from shellkeep.gate.analysis.invocation import Invocation
from shellkeep.gate.analysis.looks import NOUN
from shellkeep.gate.analysis.unknown import is_losing_statement
from shellkeep.gate.analysis.values import Glob, Trust, may_be_option, trust_of
from shellkeep.gate.verdict import Risk

_LOOKS = r"list|ls|describe|show|get|status|version|info|read|tail|logs?|du|exists|(list|describe|show)-[\w-]+"
_LOOKS += (
    r"|get-(iam-policy|value|health|server-config|serial-port-output|instance-view|upgrades|versions)|search-all-[\w-]+"
)
_STOPS = (
    r"(stop|restart|deallocate|rb|power-off|poweroff|power-cycle"
    r"|seek|restore|disable|rebuild|reimage|suspend|failover|abandon|recreate|clear|renew|regenerate|rotate|cancel|detach)(-.*)?"
)
_SECRET = (
    r"\b(print-\w+-token|get-access-token|config-helper|versions access|secret (show|download)|(list|show)-[\w-]*"
    r"(keys?|credentials|secrets?|connection-strings?|profiles)|(admin-|query-)?keys? (list|show)"
    r"|credential (show|list)|(appsettings|connection-string) list|get-key-string|kubeconfig show"
    r"|databases (connection|user (get|list))"
    r"|docker-config|auth token|create-for-rbac|generate-sas|kms decrypt)\b(?!-)"
)
_PUBLIC_KEYS = r"\b(ssh-keys?|kms|keyvault key|service-accounts keys|api-keys) .{0,20}(list|show)"
_WITH_VALUE: tuple[str, ...] = (
    "--project",
    "--account",
    "--configuration",
    "--format",
    "--region",
    "--zone",
    "--context",
)
_WITH_VALUE += (
    "--output",
    "-o",
    "--subscription",
    "--profile",
    "--os-cloud",
    "--impersonate-service-account",
    "--verbosity",
)
_WRITING_OPTION = r"--([\w-]*(file|dir|destination|path|out)|log-http|trace)(=|$)"
_AWS_SWITCHES = r"--(no-[\w-]+|debug|cli-auto-prompt|.*=.*)"


def nouns_and_verb(call: Invocation) -> None:
    """gcloud, az and the like: some nouns, a verb, and then names, as in `gcloud compute instances describe web`."""
    arguments = call.arguments[1:]
    rest = [
        word for before, word in pairwise(["", *arguments]) if not {before, word.partition("=")[0]} & {*_WITH_VALUE}
    ]
    words = list(takewhile(lambda word: not word.startswith("-"), rest))
    words = words[1:] if words[:1] in (["alpha"], ["beta"]) else words
    path = " ".join(words[:8])
    if re.search(_SECRET, path) and not re.search(_PUBLIC_KEYS, path):
        call.reveal("prints a stored secret or a token")
    if any(re.fullmatch(_STOPS, word) for word in words[:5]):
        call.rate(Risk.DESTRUCTIVE, "stops or replaces part of a cloud account")
    if re.search(r"(?i)--mode[= ]complete\b", " ".join(arguments)) or words[:2] == ["sql", "import"]:
        call.rate(Risk.DESTRUCTIVE, "replaces what is there")
    is_plain = not any(may_be_option(word) or word == "--" or re.match(_WRITING_OPTION, word) for word in arguments)
    if is_plain and call.risk is Risk.CHANGE and _only_looks(words, takes_names=call.name != "az"):
        call.lower("describes a cloud account")
    if call.risk is not Risk.READ:
        call.guess(call.options.operands, call.options.own)
    for command in call.options.values("--command", "--scripts", "--ssh-command", "--exec-command"):
        call.suspect(command, call.scope.elsewhere(call.remote))


def _only_looks(words: list[str], *, takes_names: bool) -> bool:
    """`list` may also be the name of a thing, after another verb. So all before it must be known for nouns."""
    if any(type(word) is not str for word in words[:2]) or not words:
        return False
    if words[:2] in (["storage", "cat"], ["graph", "query"]):
        return True
    if not takes_names:
        return (
            all(type(word) is str for word in words) and bool(re.fullmatch(_LOOKS, words[-1])) and words[0] != "config"
        )
    for index, word in enumerate(words[:6]):
        if re.fullmatch(_LOOKS, word) and (word != "logs" or index == len(words) - 1 or words[0] == "apps"):
            return True
        if type(word) is not str or (index and not re.fullmatch(NOUN, word)):
            break
    return False


def aws_payload(call: Invocation) -> None:
    """Its dry runs, and what it is given for a database or a machine to run."""
    words = call.arguments
    is_plain = all(type(word) is str and not word.startswith(("--no-d", "--cli-", "--dry-run=")) for word in words)
    if words[1] == "ec2" and "--dry-run" in words and "--" not in words and is_plain and not call.prints_secret:
        call.lower("only checks that it would be allowed")
    if re.search(r'--(desired-capacity|desired-count|max-size)[= ]0\b|"DeleteRequest"', " ".join(words)):
        call.rate(Risk.DESTRUCTIVE, "stops or deletes what is there")
    for before, word in pairwise(words[:40] if call.risk is Risk.CHANGE else ()):
        if is_losing_statement(word, before):
            call.rate(Risk.DESTRUCTIVE, "runs a statement that deletes data")
        elif before == "--command":
            call.suspect(word, call.scope.elsewhere(call.remote))
        elif before == "--parameters" and (found := re.search(r"""commands?["']?\s*[=:]\s*\[?([^\]]*)""", word)):
            for command in re.findall(r"""["']([^"']+)["']""", found[1])[:8] or [found[1]]:
                call.suspect(command, call.scope.elsewhere(call.remote))
    if call.risk is not Risk.READ and call.name == "aws *":
        call.guess(call.options.operands, call.options.own)


def aws(call: Invocation) -> None:
    # A `get-` command that streams its answer takes the file to write as a bare word.
    if call.risk is Risk.READ and " get-" in call.name:
        for before, word in pairwise(["", *call.options.own]):
            if not word.startswith("-") and (not before.startswith("-") or re.fullmatch(_AWS_SWITCHES, before)):
                call.rate(Risk.CHANGE, f"may write its answer to {word[:80]}")


def kubectl_view(call: Invocation) -> None:
    options = call.options
    formats = options.values("-o", "--output")
    if call.name == "kubectl config view" and options.has("--raw", "--flatten"):
        call.rate(Risk.BLOCKED, "would show Kubernetes credentials")
    elif any("-file" in value for value in formats):
        call.rate(Risk.CHANGE, "prints a template from a file")
    is_verbose = any(not re.fullmatch("[0-7]", level) for level in options.values("-v"))  # logs each answer's body
    shows = is_verbose or options.has("--raw", "--template") or not {*formats} <= {"name", "wide"}
    if call.name == "kubectl get" and shows:
        named = [*options.operands, *options.values("--raw", "-f", "--filename")]
        is_open = any(isinstance(kind, Glob) or trust_of(kind) is Trust.ANY for kind in options.operands[:1])
        kinds = [word for index, word in enumerate(named) if not index or "/" in word]
        if is_open or any(re.search(r"(?i)(^|[,/])secrets?($|[,/.?])", word) for word in kinds):
            call.reveal("prints the values of secrets")

"""What the arguments of a program give away when no rule describes them: a verb, or a command that it may run."""

import re
from collections.abc import Callable, Iterator, Sequence

from shellkeep.gate.analysis.values import shape_of

_LOSES = (
    "delete|del|destroy|drop|purge|reset|prune|wipe|erase|nuke|remove|rm|rb|rmi|rmdir|rmr|truncate|flush|flushall|expunge"
    "|obliterate|terminate|teardown|kill|uninstall|undeploy|unpublish|deprovision|decommission|deregister|unregister"
    "|revoke|rollback|forget|evict|shred|dropdb|dropall|deleteall|poweroff|reboot|shutdown"
    "|gc|power-?(off|cycle)|cancel|invalidate|garbage-collect|rmm|untag|abandon|revert|discard|yank|zap|expire|unprovision|dispose|delprinc"
)
_VERB = rf"(?:[\w-]+:)*(?i:{_LOSES})(?:[-_:][\w:-]*|(?<=[a-z])[A-Z]\w*)?|[\w-]+[-_](?:delete|destroy|purge|wipe|prune)"
_VERB += r"|[\w.]+\.[A-Z]\w*/(?:Delete|Destroy|Purge|Drop)[A-Z]\w*"  # a gRPC method
_HARMLESS = frozenset(
    "list ls get show describe view search find grep query help man explain info status log logs test check lint "  # noqa: SIM905
    "build compile bench add new create generate gen init install print echo say ask completion docs doc why".split()
)
_OPTION = (
    r"--(delete|destroy|drop|purge|prune|wipe|erase|nuke|truncate)"
    r"(-(all|data|database|db|tables?|existing|volumes?|files|folders|destination|extra\w*|unmatched[\w-]*))?"
    r"|-(rm|rmr|rmdir|expunge|kill|delete\w*|destroy|purge|drop|wipe[\w-]*)|--(unregister|uninstall|factory-reset)"
    r"|--(force-reset|force-delete|accept-data-loss|remove-all|reset-(db|database|data))"
)
_REHEARSAL = r"--(dry-?run(=(true|client|server))?|what-?if|help|simulate|pretend|preview|noop)"
_TAKEN_BACK = r"(?i)--(no-(dry-?run|simulate|preview|noop)|(dry-?run|simulate|preview|noop)[= ](false|no|none|0)\b)"
_STATEMENT = (
    r"(?i)(--?[\w-]+=|q=|query=)?\s*(drop\s+(table|database|schema|keyspace|index|view|user|measurement)\s+\S"
    r"|truncate\s+(table\s+\S|[\w.\"`]+\s*(;|$))|delete\s+from\s+\S+\s*(;|$|where\b))"
)
_GONE = frozenset(("destroy", "wipe", "nuke", "purge", "uninstall", "teardown", "killall", "dropdb", "resetdb"))
_EMPTIES = frozenset(("drop", "reset", "delete", "truncate", "flush", "erase", "rollback", "fresh", "recreate"))
_DATA = frozenset(
    "db database databases data tables schema all prod production migrate migration migrations volumes bucket "  # noqa: SIM905
    "backups cluster users".split()
)
_COMMON_WORDS = frozenset(
    "at batch init service rename port pkg snap mount date hostname route arp ip install eval source . su sg sv salt "  # noqa: SIM905
    "passwd bridge tc trap alias history set test let read watch time command exec env script screen patch link "
    "trash wipe skill eject emerge puppet monit restore kill halt apk rpm apt yum brew nginx httpd apache2 sshd ufw "
    "ansible parallel declare export local unset printf nft wg zfs btrfs nvme sysctl logrotate security "
    "defaults pass op".split()
)
"""Programs whose names are more often a subcommand or a subject, unless `--` comes first."""
_RUNS: tuple[str, ...] = ("--", "exec", "run", "x", "-c", "-e", "-x", "--run", "--exec", "--command", "--cmd", "/c")
_HANDS_OVER = ("-exec", "--run_under", "--wrap", "--entrypoint", "--eval", "--shell", "--script")
_RUNS += _HANDS_OVER
_PROSE = (
    r"(?i)-[mtdpqk]$|--?[\w-]*(message|msg|title|body|text|desc|comment|note|subject|prompt|query|name|reason|grep)"
)
_LOOKED_AT = 24


def rehearses(arguments: Sequence[str]) -> bool:
    is_asked = any(re.fullmatch(_REHEARSAL, word) for word in arguments if word.startswith("--"))
    return is_asked and not re.search(_TAKEN_BACK, " ".join(arguments))


def is_losing_statement(word: str, previous: str = "") -> bool:
    is_prose = re.match(_PROSE, previous) and "q" not in previous
    return not is_prose and bool(re.match(_STATEMENT, word))


def is_named_for_loss(name: str) -> bool:
    """Such as `db:nuke`, `drop-database.sh` or `k3s-uninstall.sh`."""
    words = re.split(r"[-_:.]", name[:80].lower())
    if words[0] in _HARMLESS or words[-1] == "css":
        return False
    return not _GONE.isdisjoint(words) or not (_EMPTIES.isdisjoint(words) or _DATA.isdisjoint(words))


def _loses(word: str, *, may_be_task: bool) -> bool:
    if re.fullmatch(_VERB, word):
        return True
    return may_be_task and bool(re.fullmatch(r"\w+([-:]\w+)+", word)) and is_named_for_loss(word)


def losing_verb(arguments: Sequence[str]) -> str | None:
    """The subcommand or option by which it says that it deletes or stops something."""
    if rehearses(arguments):
        return None
    subcommands, previous = 0, ""
    for word in arguments[:_LOOKED_AT]:
        if " " in word and subcommands < _LOOKED_AT and is_losing_statement(word, previous):
            return "run a statement"
        if word.startswith("-"):
            if re.fullmatch(_OPTION, word.removesuffix("=true")):
                return word
        elif previous.startswith("--") and "=" not in previous and re.match(_PROSE, previous):
            pass
        elif word in _HARMLESS and (not previous.startswith("-") or "=" in previous):
            subcommands = _LOOKED_AT
        elif subcommands < 4 and len(word) < 80 and _loses(word, may_be_task=subcommands < 2):
            return word
        else:
            subcommands += not previous.startswith("-")
        previous = word
    return None


def commands_among(arguments: Sequence[str], is_program: Callable[[str], object]) -> Iterator[str | Sequence[str]]:
    """What it would run if it were a launcher: shell text, or a program and its arguments."""
    previous = ""
    is_harmless = bool(arguments) and arguments[0] in _HARMLESS and arguments[0] != "find"
    for index, word in enumerate(arguments[:_LOOKED_AT]):
        option, equals, value = word.partition("=")
        if equals and option in _RUNS:
            previous, word = option, value
        if is_harmless and previous not in _HANDS_OVER:
            previous = word
            continue
        first, *others = shape_of(word).split(None, 1) or [""]
        name, is_told = first.rpartition("/")[2], previous in _RUNS
        if others and is_told:
            yield word
        elif (is_told or name != first or name not in _COMMON_WORDS) and is_program(name):
            if others and not re.match(_PROSE, previous):
                yield word
            elif not others and (is_told or arguments[index + 1 :]):
                yield arguments[index:]
        previous = word

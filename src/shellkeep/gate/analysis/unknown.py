"""What the arguments of a program give away when no rule describes them: a verb, or a command that it may run."""

import re
from collections.abc import Callable, Iterator, Sequence

from shellkeep.gate.analysis.values import shape_of

_LOSES = (
    "delete|del|destroy|drop|purge|reset|prune|wipe|erase|nuke|remove|rm|rb|rmi|rmdir|rmr|truncate|flush|flushall|expunge"
    "|obliterate|terminate|teardown|kill|uninstall|undeploy|unpublish|deprovision|decommission|deregister|unregister"
    "|revoke|rollback|forget|evict|shred|dropdb|dropall|deleteall|poweroff|reboot|shutdown"
)
_VERB = rf"(?:[\w-]+:)*(?i:{_LOSES})(?:[-_:][\w:-]*|(?<=[a-z])[A-Z]\w*)?|[\w-]+[-_](?:delete|destroy|purge|wipe|prune)"
_HARMLESS = frozenset(
    "list ls get show describe view search find grep query help man explain info status log logs test check lint "  # noqa: SIM905
    "build compile bench add new create generate gen init install print echo say ask completion docs doc why".split()
)
_OPTION = (
    r"--(delete|destroy|drop|purge|prune|wipe|erase|nuke|truncate)(-(all|data|database|db|tables?|existing|volumes?|unmatched[\w-]*))?"
    r"|--(force-reset|force-delete|accept-data-loss|remove-all|reset-(db|database|data))"
)
_REHEARSAL = r"--(dry-?run(=(true|client|server))?|what-?if|help|simulate|pretend|preview|noop)"
_COMMON_WORDS = frozenset(
    "at batch init service rename port pkg snap mount date hostname route arp ip install eval source . su sg sv salt "  # noqa: SIM905
    "passwd bridge tc trap alias history set test let read watch time command exec env script screen patch link "
    "trash wipe skill eject emerge puppet monit restore kill halt apk rpm apt yum brew nginx httpd apache2 sshd ufw "
    "ansible parallel declare export local unset printf nft wg zfs btrfs nvme sysctl logrotate security "
    "defaults pass op".split()
)
"""Programs whose names are more often a subcommand or a subject, unless `--` comes first."""
_RUNS = ("--", "exec", "run", "x", "-c", "-e", "-x", "--run", "--exec", "--command", "--cmd")
_PROSE = (
    r"(?i)-[mtdpqk]$|--?[\w-]*(message|msg|title|body|text|desc|comment|note|subject|prompt|query|name|reason|grep)"
)
_LOOKED_AT = 24


def losing_verb(arguments: Sequence[str]) -> str | None:
    """The subcommand or option by which it says that it deletes or stops something."""
    if any(re.fullmatch(_REHEARSAL, word) for word in arguments if word.startswith("--")):
        return None
    subcommands, previous = 0, ""
    for word in arguments[:_LOOKED_AT]:
        if word.startswith("-"):
            if re.fullmatch(_OPTION, word):
                return word
        elif previous.startswith("--") and "=" not in previous and re.match(_PROSE, previous):
            pass
        elif word in _HARMLESS and (not previous.startswith("-") or "=" in previous):
            subcommands = _LOOKED_AT
        elif subcommands < 4 and len(word) < 80 and re.fullmatch(_VERB, word):
            return word
        else:
            subcommands += not previous.startswith("-")
        previous = word
    return None


def commands_among(arguments: Sequence[str], is_program: Callable[[str], object]) -> Iterator[str | Sequence[str]]:
    """What it would run if it were a launcher: shell text, or a program and its arguments."""
    previous = ""
    for index, word in enumerate(arguments[:_LOOKED_AT]):
        if not index and word in _HARMLESS and word != "find":
            return
        option, equals, value = word.partition("=")
        if equals and option in _RUNS:
            previous, word = option, value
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

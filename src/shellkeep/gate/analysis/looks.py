"""Tells a look such as `tool pool list --json` from its words, for programs whose rule has the trait `looks`."""

import re
from collections.abc import Sequence

NOUN = (
    r"(?!(add|get|set|remove|update|delete|reset|enable|disable|create|import|export|change|request|attach|detach"
    r"|abandon|recreate|start|stop|resume|suspend|apply|run|sync|clear|purge|prune|flush|rotate|restore|install)-)"
    r"[a-z-]*[a-rt-z]s|account|application-default|droplet|droplet-action|ssh-key|domain|image|volume|snapshot|size"
    r"|region|firewall|load-balancer|floating-ip|reserved-ip|certificate|cluster|node-pool|repository|db|user|pool|server"
    r"|network|group|rule|ip|instance|bucket|vcn|subnet|policy|project-info|config|history|action|cdn|balance|app"
    r"|docker|os-login|node|machine|service|project|org|organization|team|member|role|plugin|extension|profile|context"
    r"|system|operator|raft|autopilot|admin|job|task|workflow|pipeline|schedule|queue|topic|stream|consumer|broker"
    r"|namespace|deployment|application|appset|stack|site|zone|record|database|table|index|branch|storage|disk|device"
    r"|container|pod|function|gateway|route|endpoint|peer|resource|quota|osd|mon|mgr|mds|pg|fs|crush|orch|host|box"
    r"|alias|remote|registry|catalog|acl|intention|package|channel|model|runtime|template|revision|event|alert|tunnel"
    r"|argo|krew|scout|buildx|d1|r2|kv|partition|tenant|subscription|warehouse|workspace|schema|flavor"
    r"|hosting|cron|viz|snap|subvolume|cert|dns|vpc"
)
_VERB = r"list|ls|get|describe|show|status|info|inspect|version|history|logs|health|whoami|stats?|df|ps"
_VERB += r"|(list|describe|show)-[a-z-]+|[a-z]+-(list|status)"
_ACTS = (
    r"(add|set|create|update|edit|put|push|upload|import|export|enable|disable|mute|unmute|clear|reset|rm|remove|delete"
    r"|prune|purge|save|restore|rollback|undo|redo|upgrade|bump|use|download|collect|start|stop|restart|scale|ship)(-.*)?"
)
"""After one of these, the verb was a noun: `health mute`, `version upgrade`."""
_PRIVATE = r"(?i)secret|token|cred|passw|key|env|conf|variable|\bvars?\b|auth|connection|login|\bkv\b"
_SWITCH = (
    r"-[aAlqv]|--(all|all-[a-z]+|json|yaml|long|wide|quiet|verbose|details?|detailed|short|no-[a-z-]+|recursive"
    r"|follow|watch|client|full|installed|outdated|global)"
)
_FILTER = (
    r"-n|--(namespace|context|cluster|region|zone|project|org|team|app|name|id|status|state|type|kind|label|selector"
    r"|filter|limit|page|page-size|per-page|status-selector|field-selector|since|until|tail|sort|sort-by|columns|service|group|stack-name|nodes?)"
)
_FORMAT = r"-o|--(output|format)"
_FORMATS = ("json", "json-pretty", "yaml", "wide", "table", "text", "name", "csv", "tsv", "plain")


def only_looks(arguments: Sequence[str]) -> bool:
    """Nouns, a verb that looks, and names, with no options but those that filter or format."""
    if len(arguments) > 24 or any(type(word) is not str for word in arguments):
        return False
    words, rest = [], iter(arguments)
    for word in rest:
        option, equals, value = word.partition("=")
        if not word.startswith("-"):
            words.append(word)
        elif re.fullmatch(f"{_FILTER}|{_FORMAT}", option):
            value = value if equals else next(rest, "")
            # `-o` names a file to some programs, and `-n` is a switch to some, which would hide their verb.
            is_misread = value.startswith("-") or (option == "-n" and not words)
            if is_misread or (re.fullmatch(_FORMAT, option) and value not in _FORMATS):
                return False
        elif not re.fullmatch(_SWITCH, word):
            return False
    if words and ":" in words[0]:  # `sites:list`
        words[:1] = steps = words[0].split(":")
        if not re.fullmatch(_VERB, steps[-1]):
            return False
    # `list` may also be the name of a thing, after another verb. So all before it must be known for nouns.
    for index, word in enumerate(words[:5]):
        if re.fullmatch(_VERB, word) and not re.fullmatch(_ACTS, "".join(words[index + 1 : index + 2])):
            return not re.search(_PRIVATE, " ".join(words))
        if not re.fullmatch(NOUN, word):
            break
    return False

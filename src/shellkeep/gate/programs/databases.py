"""Database clients, which take their statements as arguments or as input."""

import re
from collections.abc import Sequence

from shellkeep.gate.analysis.invocation import Invocation
from shellkeep.gate.analysis.values import Glob, Unknown
from shellkeep.gate.programs.launchers import console
from shellkeep.gate.programs.sql import files_read
from shellkeep.gate.verdict import Risk, Use

_LOSES_DATA = (
    r"(?i)(?<![\w/-])((drop|truncate)(\s|/\*)+[\w\"`*\[]|delete(\s+[\w.,`]+){0,3}\s+from\b"
    r"|alter\s+(table|user|role|system|sequence|database|schema)"
    r"|update(\s+\S{1,200}){1,12}?\s+set\s|revoke\s|shutdown\b"
    r"|(create\s+or\s+replace\s+table|replace\s+into|merge\s+into)\s"
    r"|kill\s+(\d|query|connection)|(reset|purge)\s+(master|binary|slave|replica)|detach\s+delete|insert\s+overwrite)"
    r"|\.(drop\w*|delete\w+|remove|updateMany|findOneAndDelete|shutdownServer|killOp)\s*\(|\bdropDatabase\b"
    r"|pg_(terminate_backend|drop_replication_slot)|(^|\s)\.restore\s"
)
_REDIS_LOSES = (
    r"(\S+ )?(flushall|flushdb|shutdown)\b|(del|unlink|getdel|[hx]del|[szl]rem\w*|[lx]trim|swapdb"
    r"|replicaof|slaveof|failover|debug|migrate|config (set|rewrite)|client (kill|pause)"
    r"|(script|function) (flush|delete)|acl (deluser|setuser)"
    r"|cluster (reset|forget|failover|flushslots|delslots)|xgroup destroy)\b"
)
_TAKES_BACK: tuple[str, ...] = (
    "down",
    "down-to",
    "drop",
    "drop-all",
    "dropall",
    "reset",
    "redo",
    "revert",
    "undo",
    "clean",
    "fresh",
)
_TAKES_BACK += ("refresh", "rollback", "rollback-count", "rollbackcount", "rollback-to-date")
_MONGO_LOOKS = (
    r"show (dbs|databases|collections|tables)|(db(\.(?!__|constructor)\w++(?!\())?|rs|sh)"
    r"(\.(find|findOne|count|countDocuments|estimatedDocumentCount|distinct|aggregate|limit|skip|sort|pretty|toArray"
    r"|explain|stats|status|serverStatus|currentOp|version|hello|getIndexes|getCollectionNames|getCollection|getSiblingDB)"
    r"\((?![^()]*\]\s*\[)[\d\s{}\[\],.-]*\))+;?"
)
_ESCAPE = r"(?m)^[ \t]*+(?:\\!|\.shell\s|\.system\s|system\s)(.*)"
_PSQL_LOOKS = r"\\(d[A-Za-z]*|l|list|z|sf|sv|conninfo|x|timing|t|a|q|c|connect)\+?( +[\w.*\"?-]+)* *;?"
_DOT_LOOKS = (
    r"\.(tables?|schema|fullschema|indexes|indices|databases|dbinfo|dump|show|headers?|mode|width|timer|nullvalue|quit|exit)"
    r"( +[\w.%'\"-]+)* *;?"
)


def other(call: Invocation) -> None:
    """A client whose language is not parsed."""
    stdin = call.walker.stdin
    texts = [*call.arguments[1:], stdin.value if stdin.kind != "file" else ""]
    if call.risk is not Risk.READ:
        if re.search(_LOSES_DATA, " ".join(texts)):
            call.rate(Risk.DESTRUCTIVE, "runs a statement that deletes or rewrites data")
        for command in (command for text in texts for command in re.findall(_ESCAPE, text)):
            call.suspect(command)
        for command in re.findall(r"(?i)\b(?:to|from)\s+program\s+'([^']+)", " ".join(texts))[:8]:
            call.suspect(command, call.scope.elsewhere(call.remote))
        call.guess(call.options.operands, call.options.own)


def psql(call: Invocation) -> None:
    options = call.options
    if not all(re.fullmatch(r"ON_ERROR_STOP=\w+", each) for each in options.values("-v", "--set", "--variable")):
        call.rate(Risk.CHANGE, "sets variables, which can hold statements")
    statements = options.values("-c", "--command")
    if statements or not options.has("-l", "--list"):
        _judge(call, statements, "postgres", _PSQL_LOOKS)
    other(call)


def mysql(call: Invocation) -> None:
    _judge(call, call.options.values("-e", "--execute"), "mysql", r"(?i)(status|\\s|use \w+);?")
    other(call)


def embedded(call: Invocation) -> None:
    """sqlite3 and duckdb: a file, then statements."""
    options = call.options
    statements = [*options.operands[1:], *options.values("-c", "-s")]
    dialect = "duckdb" if call.name == "duckdb" else "sqlite"
    _judge(call, statements, dialect, _DOT_LOOKS)
    if options.has("-cmd"):
        _judge(call, options.values("-cmd"), dialect, _DOT_LOOKS)
    for path in options.operands[:1] if call.risk is Risk.READ else ():
        if isinstance(path, Glob) or (path.startswith(("file:", "md:")) and "mode=ro" not in path):
            call.rate(Risk.CHANGE, f"with {path[:80]} is not a known read")
        elif path != ":memory:" and not path.startswith("file:"):
            call.use(path, Use.READ if options.has("-readonly") else Use.OPEN)
    other(call)


def mongo(call: Invocation) -> None:
    """Its language is JavaScript, so only a chain of known methods on literal values is a read."""
    scripts, operands = call.options.values("--eval"), call.options.operands
    is_plain = scripts and len(operands) < 2 and not any(each.endswith("js") for each in operands)
    if not (is_plain and all(type(text) is str and _only_finds(text) for text in scripts)):
        call.rate(Risk.CHANGE, "runs code that is not a known read")
    other(call)


def _only_finds(script: str) -> bool:
    if re.search(r"\$(out|merge|where|function|accumulator)|system\.|\\|`", script):
        return False
    bare = re.sub(r""""[^"\n]*"|'[^'\n]*'""", "0", script.strip())
    bare = re.sub(r"(?<![\w$])[\w$]++\s*+:|\b(ObjectId|ISODate)\(0\)|\b(true|false|null)\b", "0", bare)
    return bool(re.fullmatch(_MONGO_LOOKS, bare))


def redis(call: Invocation) -> None:
    stdin = call.walker.stdin
    piped = stdin.value.lower().replace("\\n", "\n").split("\n") if stdin.kind in ("text", "pipe") else []
    for line in (
        [" ".join([*call.options.rule.steps, *call.options.operands]).lower(), *piped]
        if call.risk is not Risk.READ
        else ()
    ):
        if re.match(_REDIS_LOSES, line.strip()) or re.search(r"call\W{1,3}(del|unlink|flush)", line):
            call.rate(Risk.DESTRUCTIVE, "deletes data or reconfigures Redis")


def socket(call: Invocation) -> None:
    """Memcached and Redis take their commands as plain lines."""
    if re.search(r"(?im)^(flush_all|flushall|flushdb)\b", call.walker.stdin.value):
        call.rate(Risk.DESTRUCTIVE, "sends a command that empties a store")


def migrations(call: Invocation) -> None:
    """A tool that does nothing but migrate means these words in one way only."""
    is_framework = call.name in ("rails", "rake", "artisan", "manage.py", "django-admin", "flask", "console", "mix")
    if not is_framework and not {"create", "new", "generate", "add", "revision"} & {*call.options.operands}:
        for word in filter(_TAKES_BACK.__contains__, map(str.lower, call.options.operands)):
            call.rate(Risk.DESTRUCTIVE, f"is told to {word}, which drops a database's data")
    for name in call.options.operands[:1]:
        call.judge_by_name(name, call.options.own)
    if {"runner", "shell", "shell_plus", "tinker", "console", "eval", "run"} & {*call.options.operands[:1]}:
        console(call)
    elif {"execute", "dbshell", "query", "dbal:run-sql"} & {*call.options.operands[:2]}:
        other(call)
    else:
        call.guess(call.options.operands, call.options.own)


def _judge(call: Invocation, statements: Sequence[str], dialect: str, own_looks: str) -> None:
    stdin = call.walker.stdin
    if not statements and stdin.kind in ("text", "pipe"):
        statements = [stdin.value]
    if not statements or any(isinstance(text, Unknown | Glob) for text in statements):
        call.rate(Risk.CHANGE, "runs statements that are only known when it runs")
    for text in statements if call.risk is Risk.READ else ():
        lines = text.strip().split("\n")
        # The client's own commands are only taken from the top, where they cannot be inside a string.
        start = next((index for index, line in enumerate(lines) if not re.fullmatch(own_looks, line)), len(lines))
        files = files_read("\n".join(lines[start:]), dialect)
        if files is None:
            call.rate(Risk.CHANGE, "runs a statement that is not a known read")
        for path in files or ():
            call.use(Glob(path, path) if "*" in path else path, Use.READ)

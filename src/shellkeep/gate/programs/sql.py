"""Whether SQL only reads. sqlglot takes long to import, so it is loaded when a query first needs it."""

import re
from functools import lru_cache

_MAX_CHARACTERS = 20_000
_STATEMENT = r"""(?>[^;'"`]+|'[^']*'|"[^"]*"|`[^`]*`)++|(['"`])"""
# Clients and servers differ on where a comment or an escaped string ends, and MySQL runs some comments.
_AMBIGUOUS = r"\\|/\*|--|\$\w*\$|(?m:^[ \t]*+\.)"
_PLAIN_LOOK = (
    r"(?i)(show|desc|describe)(\s+(?!(analyze|insert|update|delete|replace|into)\b)"
    r"([\w.*]+|`\w+`|'[\w%. -]*'(@'[\w%.-]*')?|=))+"
    r"|show grants for current_user\(\)"
    r"|use\s+\w+|begin(\s+read\s+only)?|commit|rollback"
    r"|pragma\s+(\w+\.)?((table_x?info|table_list|index_x?info|index_list|foreign_key_list|foreign_key_check"
    r"|integrity_check|quick_check)(\s*\(\s*['\"]?\w+['\"]?\s*\))?|database_list|database_size|page_count|page_size"
    r"|freelist_count|user_version|schema_version|journal_mode|foreign_keys|encoding|compile_options|show_tables|version)"
)
_EXPLAIN = (
    r"(?i)(explain(\s*\([\w\s,]*\)|\s+(analyze|verbose|query\s+plan|extended|format\s*=\s*\w+))*|describe|summarize)\s+"
)
_PURE = (
    r"pg_(size_pretty|size_bytes|(database|relation|total_relation|table|indexes|tablespace|column)_size|get_\w*def"
    r"|get_userbyid|get_expr|is_in_recovery|is_wal_replay_paused|(current|last)_(wal|xact)_\w+|wal_lsn_diff|typeof"
    r"|postmaster_start_time|conf_load_time|backend_pid|blocking_pids|encoding_to_char|table_is_visible|has_role)"
    r"|has_(table|schema|database|column)_privilege|(obj|col)_description|format_type|current_(setting|database|schemas?)"
    r"|inet_(server|client)_(addr|port)|to_(regclass|jsonb?|char|date|timestamp|number)|row_to_json|quote_(ident|literal)"
    r"|jsonb?_(agg|object_agg|build_object|build_array|array_length|array_elements(_text)?|each(_text)?|object_keys"
    r"|typeof|pretty|extract(_path(_text)?)?|tree|valid|type|unquote|length|contains|group_array|group_object)"
    r"|age|now|clock_timestamp|version|sqlite_version|database|schema|user|connection_id|uuid|date|time|datetime"
    r"|julianday|unixepoch|strftime|unix_timestamp|from_unixtime|curdate|curtime|sec_to_time|time_to_sec|timediff"
    r"|date_part|printf|quote|hex|total|typeof|instr|octet_length|cardinality|array_length|regexp_match(es)?|btrim"
    r"|bool_and|bool_or|every|field|find_in_set|format_bytes|inet_ntoa|pragma_(table|index)_(info|list)|range|row"
)
_READS_FILES = r"read_?(csv|json|ndjson|parquet)(_auto)?|parquet_(scan|schema|metadata)"
_NOT_PURE = r"next_?value.*|.*file.*|read.*|ai_.*|ml_.*"
_SECRETS = (
    r"(?i)\b(pg_authid|pg_shadow|pg_user_mappings?|authentication_string|global_priv)\b"
    r"|(?s:\A[^*]*+\*.*\bmysql\W+user\b)"
)


@lru_cache(64)
def files_read(text: str, dialect: str) -> tuple[str, ...] | None:
    """The files that the statements name, or None unless they all only read."""
    if dialect == "mysql":
        text = text.rstrip().removesuffix("\\G")
    elif dialect == "postgres" and len(text) <= _MAX_CHARACTERS and not re.search(r"\\['\\]|/\*|\$\w*\$", text):
        # Now every reader agrees on where strings end, so their escapes and the comments can go.
        text = re.sub(r"""('[^']*'|"[^"]*")|--[^\r\n]*""", lambda found: (found[1] or " ").replace("\\", ""), text)
    if len(text) > _MAX_CHARACTERS or re.search(_AMBIGUOUS, text) or re.search(_SECRETS, text):
        return None
    if dialect == "mysql" and re.search(r"(?im)#|:=|^[ \t]*+(system|source|tee|pager|edit|delimiter|connect)\b", text):
        return None
    files: list[str] = []
    for found in re.finditer(_STATEMENT, text):
        statement = found[0].strip()
        if found[1]:
            return None
        if not statement or re.fullmatch(_PLAIN_LOOK, statement):
            continue
        if explained := re.match(_EXPLAIN, statement):
            statement = statement[explained.end() :]
        statement = re.sub(r"(?i)^table\s|^(?=[\w.]+$)" if explained else r"(?i)^table\s", "select * from ", statement)
        is_query = re.match(r"(?i)[(\s]*(select|with|values|from)\b", statement)
        if not is_query or (named := _query(statement, dialect)) is None:
            return None
        files += named
    return tuple(files)


def _query(statement: str, dialect: str) -> list[str] | None:
    import sqlglot
    from sqlglot import exp

    try:
        tree, *others = sqlglot.parse(statement, dialect=dialect)
    except Exception:  # on odd input it raises more than its own errors
        return None
    if others or not isinstance(tree, exp.Query | exp.Values):
        return None
    files = []
    for node in tree.walk():
        if isinstance(node, exp.DML | exp.DDL | exp.Command | exp.Into | exp.Lock):
            return None
        if isinstance(node, exp.Table) and dialect == "duckdb" and re.search(r"[./]", node.name):
            files.append(node.name)
        if not isinstance(node, exp.Func) or isinstance(node, exp.Binary):
            continue
        name = (node.name if isinstance(node, exp.Anonymous) else node.sql_name()).lower()
        above = node.parent
        schema = above.this.name if isinstance(above, exp.Dot) else above.db if isinstance(above, exp.Table) else ""
        if schema.lower() not in ("", "pg_catalog"):
            return None
        if dialect == "duckdb" and re.fullmatch(_READS_FILES, name):
            first = next(node.iter_expressions(), None)
            if not isinstance(first, exp.Literal):
                return None
            files.append(first.name)
        elif not re.fullmatch(_PURE, name) and (isinstance(node, exp.Anonymous) or re.fullmatch(_NOT_PURE, name)):
            return None
    return files

"""Every rule that recognises a secret by its form or its surroundings.

Patterns are RE2 over bytes and never cross a line. The secret is group 1, or else the whole match.
"""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from shellkeep.output.patterns import Match
from shellkeep.output.secrets import assignments, blocks, feeds, values
from shellkeep.output.secrets.names import NAME_END, naming
from shellkeep.output.text import Span

Locate = Callable[[bytes, Match], Iterable[Span]]


class Sign(NamedTuple):
    pattern: str
    locate: Locate
    cue: str | None = None  # a simpler pattern that is part of every match


_ALNUM = "[A-Za-z0-9]"
_URLSAFE = r"[\w-]"
_BASE64 = "[A-Za-z0-9+/=]"
_HEX = "[0-9a-fA-F]"

# Lengths are lower bounds, since providers lengthen their tokens and a cut token is still worth hiding.
TOKENS = {
    "age": r"AGE-SECRET-KEY-1[0-9A-Z]{20,}",
    "airtable": rf"\bpat{_ALNUM}{{14}}\.{_HEX}{{20,}}",
    "alibaba": rf"\bLTAI{_ALNUM}{{12,}}",
    "anthropic": rf"sk-ant-{_URLSAFE}{{16,}}",
    "atlassian": r"\bAT[AC]TT3[\w=-]{20,}|\bATBB\w{24,}",
    "aws": r"(?:AKIA|\bASIA|\bABIA|\bACCA)[0-9A-Z]{16,}\b",
    "azure": r"[\w.~-]{3}[78]Q~[\w.~-]{30,}",
    "buildkite": rf"\bbk(?:ua|ct)_{_ALNUM}{{20,}}",
    "circleci": r"\bCCI(?:PAT|PRJ)_\w{20,}",
    "crates": rf"\bcio{_ALNUM}{{32}}\b",
    "databricks": rf"\bdapi{_HEX}{{24,}}(?:-[0-9])?",
    "digitalocean": rf"do[opr]_v1_{_ALNUM}{{20,}}",
    "discord": rf"\b[MNO]{_ALNUM}{{23,26}}\.{_URLSAFE}{{6}}\.{_URLSAFE}{{27,}}",
    "docker": rf"dckr_[po]at_{_URLSAFE}{{16,}}|SWMTKN-1-{_URLSAFE}{{20,}}",
    "doppler": r"\bdp\.(?:pt|st|sa|ct|scim|audit)\.[\w.-]{20,}",
    "dropbox": rf"\bsl\.(?:u\.)?{_URLSAFE}{{60,}}",
    "figma": rf"\bfigd_{_URLSAFE}{{20,}}",
    "fly": r"\bfo1_[\w-]{30,}|\bfm[12][ar]?_[A-Za-z0-9+/=]{30,}",
    "github": rf"gh[pousr]_{_ALNUM}{{20,}}|github_pat_\w{{20,}}",
    "gitlab": rf"gl(?:pat|dt|rt|ptt|cbt|ft|oas|soat|imt|agent)-{_URLSAFE}{{16,}}(?:\.\w+\.\w+)?|GR1348941[\w-]{{20,}}",
    "google": rf"AIza{_URLSAFE}{{30,}}|\bya29\.[\w.-]{{20,}}|GOCSPX-{_URLSAFE}{{20,}}|\b1//0{_URLSAFE}{{30,}}",
    "grafana": rf"\bglsa_\w{{20,}}|\bglc_{_BASE64}{{20,}}",
    "groq": rf"\bgsk_{_ALNUM}{{20,}}",
    "heroku": rf"\bHRKU-{_URLSAFE}{{20,}}",
    "huggingface": rf"\b(?:hf|api_org)_{_ALNUM}{{30,}}",
    "jfrog": rf"\bAKCp{_ALNUM}{{30,}}",
    "jwt": rf"eyJ{_URLSAFE}{{8,}}={{0,2}}\.{_URLSAFE}{{3,}}={{0,2}}(?:\.{_URLSAFE}+)*",
    "langsmith": r"\blsv2_(?:pt|sk)_\w{20,}",
    "linear": rf"\blin_(?:api|oauth)_{_ALNUM}{{20,}}",
    "mailchimp": r"\b[0-9a-f]{32}-us[0-9]{1,2}\b",
    "mailgun": r"\bkey-[0-9a-f]{32}\b",
    "netlify": rf"\bnf[pcou]_{_ALNUM}{{30,}}",
    "newrelic": rf"\bNR(?:AK|II|AA)-{_URLSAFE}{{20,}}",
    "notion": rf"\bntn_{_ALNUM}{{30,}}|\bsecret_{_ALNUM}{{40,}}",
    "npm": rf"npm_{_ALNUM}{{30,}}",
    "nuget": r"\boy2[a-z0-9]{43}\b",
    "onepassword": r"\bops_eyJ[\w+/=-]{20,}",
    "openai": rf"\bsk-(?:(?:proj|svcacct|admin|or-v1|None)-{_URLSAFE}{{16,}}|{_ALNUM}{{20,}}{_URLSAFE}*)",
    "password_hash": r"\$(?:2[abxy]|[156y]|apr1|argon2id?)\$[\w./$=,+]{20,}",
    "perplexity": rf"\bpplx-{_ALNUM}{{30,}}",
    "pinecone": r"\bpcsk_\w{30,}",
    "planetscale": r"pscale_(?:tkn|pw|oauth)_[\w=.-]{20,}",
    "postman": rf"\bPMAK-{_URLSAFE}{{20,}}",
    "pulumi": rf"\bpul-{_HEX}{{30,}}",
    "pypi": rf"pypi-Ag{_URLSAFE}{{20,}}|\bpypi-{_URLSAFE}{{50,}}",
    "replicate": rf"\br8_{_ALNUM}{{30,}}",
    "rubygems": rf"rubygems_{_HEX}{{30,}}",
    "sendgrid": rf"\bSG\.{_URLSAFE}{{16,}}\.{_URLSAFE}{{16,}}",
    "sendinblue": rf"\bx(?:key|smtp)sib-{_URLSAFE}{{20,}}",
    "sentry": r"\bsntry[su]_[\w+/=]{20,}",
    "shopify": rf"shp(?:at|ca|pa|ss)_{_ALNUM}{{20,}}",
    "slack": r"xox[abeoprs](?:\.xox[bp])?-[A-Za-z0-9-]{10,}|\bxapp-[0-9]-[A-Za-z0-9-]{10,}",
    "sonar": rf"\bsq[apu]_{_HEX}{{30,}}",
    "square": rf"\bsq0(?:atp|csp)-{_URLSAFE}{{20,}}",
    "stripe": rf"[sr]k_(?:live|test)_{_ALNUM}{{16,}}|whsec_{_BASE64}{{20,}}",
    "supabase": rf"\bsbp_{_ALNUM}{{30,}}|\bsb_secret_{_URLSAFE}{{20,}}",
    "tailscale": rf"\btskey-{_URLSAFE}{{16,}}",
    "telegram": rf"[0-9]{{8,10}}:A{_URLSAFE}{{32,}}|\b[0-9]{{8,10}}:{_URLSAFE}{{35}}\b",
    "terraform": rf"{_ALNUM}{{14}}\.atlasv1\.[\w=-]{{20,}}",
    "twilio": rf"\bSK{_HEX}{{32}}\b",
    "vault": rf"\bhv[sbr]\.{_URLSAFE}{{20,}}",
    "xai": rf"\bxai-{_ALNUM}{{30,}}",
}

# A pattern that starts with a long run of ordinary characters would slow the search of all text to a crawl.
_CUES = {
    "azure": "[78]Q~",
    "discord": rf"\.{_URLSAFE}{{6}}\.{_URLSAFE}{{27}}",
    "mailchimp": r"[0-9a-f]-us[0-9]",
    "telegram": rf"[0-9]{{4}}:{_URLSAFE}{{33}}",
    "terraform": r"\.atlasv1\.",
}

_ARGUMENT = r"""("[^"\n]+"|'[^'\n]+'|[^\s"'-][^\s"']*)"""
_OPTIONS = r"(?:[ \t][^\n|;&]*?)?[ \t]"  # the rest of one command, up to the flag in question
_WORD = r"[^\s|;&-][^\s|;&]* +"
_SQL_TEXT = r"""('(?:[^'\n]|'')+'|"[^"'\n]+")"""
_SETTING = rf"[^\s]*{NAME_END}"
_INTO_STORE = "(?:create secret generic|(?:vault|bao) kv (?:put|patch)) "
# A quote counts only where it opens a pair or its value: any other may close a string around the command.
_STORE_WORD = r"""(?:='[^\s;&|)'][^'\n]*'|="[^\s;&|)"][^"\n]*"|'[\w.-]+=[^'\n]*'|"[\w.-]+=[^"\n]*"|[^\s|;&'"()`])"""
# A program, and what stands between its name and the password that it takes.
_PASSWORD_ARGUMENTS = (
    ("user(?:add|mod) ", r"(?:[^\n|;&]*? )?-p +"),
    ("htpasswd -", rf"[a-mo-zA-Z]*b[a-mo-zA-Z]* +(?:-[a-zA-Z]+ +)*{_WORD}{_WORD}"),
    ("htpasswd -", rf"[a-zA-Z]*(?:n[a-zA-Z]*b|b[a-zA-Z]*n)[a-zA-Z]* +{_WORD}"),
    ("mosquitto_passwd ", rf"(?:-c +)?-b +(?:-c +)?{_WORD}{_WORD}"),
    ("mysqladmin ", r"(?:[^\n|;&]*? )?password +"),
    ("rabbitmqctl ", rf"(?:add_user|change_password|authenticate_user) +{_WORD}"),
    ("ldap(?:search|add|modify|delete|passwd|whoami) ", r"(?:[^\n|;&]*? )?-w +"),
    ("(?:smbclient|rpcclient) ", r"(?:[^\n|;&]*? )?-U *[\w.\\/@-]+%"),
    ("(?:sqlcmd|mosquitto_[ps]ub|unzip|zip) ", r"(?:[^\n|;&]*? )?-P +"),
    ("7z[ar]? ", r"(?:[^\n|;&]*? )?-p"),
    ("ssh-keygen ", r"(?:[^\n|;&]*? )?-N +"),
    ("openssl passwd ", r"(?:-salt +\S+ +|-(?:[156]|apr1) +)*"),
    ("openssl enc ", r"(?:[^\n|;&]*? )?-k +"),
    ("wpa_passphrase ", _WORD),
    ("nmcli ", r"(?:[^\n|;&]*? )?(?:password|[\w-]+\.psk) +"),
    ("(?:redis|valkey)-cli ", r"(?:[^\n|;&]*? )?(?i:auth) +"),
    ("gh secret set ", r"(?:[^\n|;&]*? )?(?:-b|--body)[ =]"),
    ("keyvault secret set ", r"(?:[^\n|;&]*? )?--value[ =]"),
    ("ssm put-parameter ", r"[^\n|;&]*?SecureString[^\n|;&]*? --value[ =]"),
    ("admin reset-admin-password ", ""),
)
_STORED_PAIR = re.compile(rb"""(?:--from-literal[ =]|(?<= ))(["']?)\w[\w.-]*+=("[^"]*+"|'[^']*+'|[^\s"'<>)`]*+)""")
_PORT = re.compile(rb"[0-9]{1,5}[?,]")
_SAMPLE_LOGIN = re.compile(rb"://(?:[^:]*:pass|(?:user(?:name)?)?:pass(?:word|wd|phrase)|u:p)@")
_SCHEMES = "(?i:bearer|basic|token|apikey|api-key|bot|negotiate|ntlm|ssws|key)"


def _token(kind: str) -> Locate:
    return lambda data, match: [(*match.span(), kind)]


def _given(kind: str, accept: Callable[[bytes], bool] = bool) -> Locate:
    """Mask group 1, inside its quotes, unless it only stands in for a secret."""

    def locate(data: bytes, match: Match) -> Iterable[Span]:
        start, end = match.span(1)
        if end - start > 2 and data[start] == data[end - 1] and data[start] in b"\"'":
            start, end = start + 1, end - 1
        value = data[start:end]
        return [(start, end, kind)] if not values.is_stand_in(value) and accept(value) else []

    return locate


def _is_argument(value: bytes) -> bool:
    """Tell a flag's value from the next word of a usage line or a sentence."""
    if values.looks_generated(value):
        return True
    placeholder = (
        values.is_metavariable(value) or values.is_type(value) or value.startswith((b"[", b"<", b"|", b"(", b"="))
    )
    return len(value) >= 4 and not placeholder and not values.is_prose(value)


def _is_credential(value: bytes) -> bool:
    return values.looks_generated(value) or value.endswith(b"=") or (len(value) >= 12 and b"." not in value)


def _has_both_cases(value: bytes) -> bool:
    """Unlike a hash or an id."""
    return values.has_digit(value) and not value.islower() and not value.isupper()


def _url_password(data: bytes, match: Match) -> Iterable[Span]:
    is_sample = _SAMPLE_LOGIN.fullmatch(data, *match.span())
    return [] if is_sample or _PORT.match(data, *match.span(1)) else _password(data, match)


def _flag(data: bytes, match: Match) -> Iterable[Span]:
    named = naming(data[match.start() : match.start(1)].split()[0].decode("latin-1")[-256:])
    if not named:
        return []
    accept = _is_argument if named.certain or named.kind == "token" else values.looks_generated
    return _given(named.kind, accept)(data, match)


def _stored_pairs(data: bytes, match: Match) -> Iterable[Span]:
    """What goes into a secret store is a secret under any name. `@file` and `-` only say where it is."""
    for pair in _STORED_PAIR.finditer(data, *match.span(1)):
        start, end = pair.span(2)
        if pair[1]:
            end = data.find(pair[1], start, match.end(1))
        elif pair[2].startswith((b'"', b"'")):
            start, end = start + 1, end - 1
        value = data[start : max(start, end)]
        if value and not value.startswith((b"@", b"-")) and not value.endswith(b"$") and not values.is_stand_in(value):
            yield start, end, "secret"


def _constant(data: bytes, match: Match) -> Iterable[Span]:
    named = naming(data[match.start() : match.start(1)].decode("latin-1")[-256:])
    return _given(named.kind, _is_argument)(data, match) if named else []


def _setting(data: bytes, match: Match) -> Iterable[Span]:
    named = naming(data[match.start() : match.start(1)].split()[-1].decode("latin-1")[-256:])
    return _given(named.kind, _is_argument)(data, match) if named else []


_password = _given("password")

RULES = [
    Sign(blocks.KEY_START, blocks.private_key),
    Sign(blocks.KEY_END, blocks.private_key_end),
    *(Sign(pattern, _token(kind), _CUES.get(kind)) for kind, pattern in TOKENS.items()),
    # URLs
    Sign(r"""://[^\s:/"'<>\[]*:([^\s/"<>]+)@""", _url_password),
    Sign(
        r"""://[\w.%-]*:([0-9]*[A-Za-z+][\w+=%-]*/[\w+/=%-]*)@[\w.-]""",  # base64 that nobody escaped
        _given("password", values.looks_generated),
    ),
    Sign(rf"://({_URLSAFE}{{20,}}):?@", _given("token", values.looks_generated)),
    Sign(r"[\w.-]:([^\s:]+)@tcp\(", _password, r"@tcp\("),
    Sign(r"hooks\.slack\.com/(?:services|workflows|triggers)/([\w/]{20,})", _given("slack")),
    Sign(rf"discord(?:app)?\.com/api/webhooks/[0-9]+/({_URLSAFE}{{20,}})", _given("discord")),
    Sign(
        r"[?&](?i:sig|signature|x-(?:amz|goog)-signature|key)=([\w%+/=-]{16,})", _given("token", values.looks_generated)
    ),
    # Headers
    Sign(
        rf"""(?i:authorization)\\?["']?\]?[ \t]*(?:=>|[:=,])[ \t]*\[?\\?["']?{_SCHEMES} +([\w.~+/=:|%-]+)""",
        _given("token", lambda value: not values.is_prose(value) and not (value.isupper() and value.isalpha())),
    ),
    Sign(r"""(?i:authorization)["']?: *["']?([\w.~+/=-]{12,})""", _given("token", values.looks_generated)),
    Sign(r"\b[Bb]earer +([\w.~+/=-]{16,})", _given("token", values.looks_generated)),
    Sign(r"""(?i:\bset-cookie)["']?: *["']?[\w.-]+=([^\s;"']{8,})""", _given("cookie")),
    Sign(
        r"""(?:(?m:^)|[^\w\n-])(?i:cookie)["']?: *["']?[\w.-]+=([^\s;"']*(?:; ?[\w.-]+=[^\s;"']*)*)""",
        _given("cookie", _is_credential),
    ),
    # Command lines
    Sign(rf"--[\w-]*{NAME_END} {_ARGUMENT}", _flag),
    Sign(rf"\b(?:mysql|mariadb)[\w-]*{_OPTIONS}-p{_ARGUMENT}", _password),
    Sign(rf"\bsshpass +-p *{_ARGUMENT}", _password),
    Sign(
        rf"\b(?:(?:docker|podman|registry|az|oc) login|mongo(?:sh|dump|restore)?){_OPTIONS}-p ?{_ARGUMENT}", _password
    ),
    Sign(rf"\b(?:redis|valkey)-cli{_OPTIONS}-a {_ARGUMENT}", _password),
    Sign(rf"""\bcurl{_OPTIONS}(?:-[a-zA-Z]*[uU] ?|--(?:proxy-)?user[ =])[^\s:"']*:{_ARGUMENT}""", _password),
    Sign(rf"""\bcurl{_OPTIONS}(?:-[a-zA-Z]*[uU] ?|--(?:proxy-)?user[ =])["'][^\s:"']*:([^\n"']+)""", _password),
    Sign(rf" -(?:password|storepass|keypass) {_ARGUMENT}", _given("password", _is_argument)),
    *(Sign(rf"\b{cue}{rest}{_ARGUMENT}", _password, cue) for cue, rest in _PASSWORD_ARGUMENTS),
    Sign(
        rf"\b(?:aws configure|(?:p?npm|yarn|git) config|config) set {_SETTING} {_ARGUMENT}",
        _setting,
        " set [^ ]*" + NAME_END,
    ),
    Sign(rf"\bgit config (?:--(?:global|local|system) )?\w+\.{_SETTING} {_ARGUMENT}", _setting, "git config "),
    Sign(rf"\b(?:vault|bao) login +{_ARGUMENT}", _given("token", values.looks_generated), "(?:vault|bao) login "),
    Sign(rf"\bssm put-parameter{_OPTIONS}--value[ =]{_ARGUMENT}[^\n|;&]*SecureString", _password, "ssm put-parameter "),
    Sign(rf"\b{_INTO_STORE}((?:{_STORE_WORD} *)+)", _stored_pairs, _INTO_STORE),
    Sign(rf"\.changeUserPassword\([^\n,]+, *{_SQL_TEXT}", _password, "changeUserPassword"),
    Sign(feeds.PIPED, feeds.piped, feeds.READERS),
    Sign(feeds.REDIRECTED, feeds.redirected, feeds.READERS),
    Sign(rf"-pass(?:in|out|word)? pass:{_ARGUMENT}", _password),
    # Statements and settings that have no operator
    Sign(
        r"(?:IDENTIFIED (?:WITH \w+ )?BY|' identified by|(?i:(?:with|login|encrypted) password)|PASSWORD) +'([^'\n]+)'",
        _password,
    ),
    Sign(
        rf"(?i:\b(?:alter|create) (?:user|role|login) [^\n;]*?(?:password|identified by)) *=? *{_SQL_TEXT}",
        _password,
        "(?i:(?:alter|create) (?:user|role|login) )",
    ),
    Sign(rf"(?i:\bset password(?: for [^\n;=]+)? *= *(?:password\()?){_SQL_TEXT}", _password, "(?i:set password)"),
    Sign(
        r"(?m)(?:\blogin \S+ +password|^[ \t]*(?:password|requirepass|masterauth))[ \t]+([^\s=:]\S*[^\s.,:])\r?$",
        _given("password", _is_argument),
    ),
    Sign(
        rf"""(?:\bENV |\b(?:define|setenv|putenv|setdefault)\( ?["'])[A-Z0-9_]*{NAME_END}"""
        r"""(?: +|["'], *)("[^"\n]+"|'[^'\n]+'|\w+[^\s\w.(),][^\s]*|\w*[0-9]\w*)""",
        _constant,
    ),
    Sign(r"(?i:password|passphrase|secret|token|api_?key)>([^<\s]{3,})</", _given("secret", _is_argument)),
    Sign(r"""(?i:password|secret|token|api_?key)" +value=("[^"\n]+")""", _given("secret", _is_argument)),
    Sign(rf"""\bkey"? ?[:=] ?["']({_ALNUM}{{24,}})["']""", _given("key", _has_both_cases)),
    Sign(assignments.PATTERN, assignments.locate),
    Sign(assignments.BARE_NAME, assignments.locate),
    Sign(blocks.SCALAR, blocks.scalar),
    Sign(blocks.PAIR, blocks.pair),
]

"""The shell text that runs on a target: a supervisor, and the worker shell that it keeps alive.

All of it travels on standard input, so none of it shows in `ps` or matches a user's `pkill -f`.
"""

from dataclasses import dataclass

from shellkeep.quoting import quote

TAG_VARIABLE = "SHELLKEEP_TAG"
"""Marks processes as ours, so that they are found even after leaving the tree: CHANNEL.0 or CHANNEL.COMMAND."""

INTERRUPT_SIGNAL = "VTALRM"
"""Ends the worker after it has saved its state. Users hardly ever trap this one."""

NOBODY_TO_ASK = (
    "export PAGER=cat GIT_PAGER=cat MANPAGER=cat SYSTEMD_PAGER=cat AWS_PAGER= TERM=dumb"
    " EDITOR=false VISUAL=false GIT_EDITOR=false GIT_SEQUENCE_EDITOR=false GIT_MERGE_AUTOEDIT=no"
    " GIT_TERMINAL_PROMPT=0 GIT_ASKPASS= SSH_ASKPASS_REQUIRE=never GCM_INTERACTIVE=never DEBIAN_FRONTEND=noninteractive"
)

EXIT_HOOK = "{ __sk_exit && :; } 2>/dev/null; __sk_rejoin && :; "
"""Goes before the user's own EXIT trap. `&& :` keeps $? for it without tripping `set -e`."""

_SUPERVISOR = r"""{
for __sk_dir in "${TMPDIR:-/tmp}" /tmp /dev/shm /var/tmp "${HOME:-/tmp}" "$PWD" ''; do
  [ -n "$__sk_dir" ] || { echo 'no folder is writable' >&2; exit 1; }
  case $__sk_dir in /*) __sk_dir=$__sk_dir/shellkeep-@TAG@;; *) continue;; esac
  mkdir -m 700 "$__sk_dir" 2>/dev/null || continue
  mkfifo "$__sk_dir/in" 2>/dev/null && break
  rmdir "$__sk_dir"
done
__sk_shell=sh
@BASH@ && command -v bash >/dev/null && __sk_shell=bash
@NOBODY_TO_ASK@
exec 3>&2 2>/dev/null 4<&0
trap : HUP INT QUIT TERM
(
  trap '' HUP INT QUIT TERM
  exec <&4 >"$__sk_dir/in" 3>&- 4<&-
  cat
  [ -d "$__sk_dir" ] && [ ! -e "$__sk_dir/spare" ] || exit
  tagged() { LC_ALL=C grep -l '@TAG_VARIABLE@=@TAG@\.' /proc/[0-9]*/environ | cut -d/ -f3; }
  read -r worker <"$__sk_dir/worker" && kill -KILL "$worker"
  kill -TERM 0
  kill -TERM $(tagged)
  sleep 1
  kill -KILL $(tagged)
  rm -rf "$__sk_dir"
  kill -KILL 0
) &
exec <"$__sk_dir/in" 4<&-
printf '\036%s00000000R%s\n' @TOKEN@ "$__sk_shell"; command -v "$__sk_shell"; printf '%s\000' "$__sk_dir"
__sk_died() {
  trap '' PIPE
  [ ! -s "$__sk_dir/state" ] || cat "$__sk_dir/state"
  rm -f "$__sk_dir/state" "$__sk_dir/stop" "$__sk_dir/worker"
  printf '\036%s%sD%s\000' @TOKEN@ "$1" "$2" >&3
  printf '\036%s%sD%s\000' @TOKEN@ "$1" "$2"
  trap - PIPE
}
__sk_release() { [ ! -p "$__sk_dir/out" ] || sh -c @RELEASE@ "$PATH" "$__sk_dir"; }
while read -r __sk_word __sk_nonce; do
  [ "$__sk_word" != quit@TOKEN@ ] || break
  case $__sk_word in *@TOKEN@) __sk_release;; esac
  [ "$__sk_word" = start@TOKEN@ ] || continue
  (export @TAG_VARIABLE@=@TAG@.0; exec "$__sk_shell" -s 2>&3 3>&-)
  set -- "$__sk_nonce" $?
  if [ -p "$__sk_dir/out" ]; then __sk_died "$@" 1<>"$__sk_dir/out" 3<>"$__sk_dir/err"; else __sk_died "$@"; fi
done
__sk_release
rm -rf "$__sk_dir"
printf '\036%s00000000Q\000' @TOKEN@
wait
exit
}
"""

# The first cat passes a command's output on. Once it is killed, the second swallows what a child writes later.
_RELAY = """PATH=$0; cd "$1" && mkfifo err out || exit
trap '' HUP INT QUIT TERM
relay() { sh -c 'echo $$ >"$0"; exec cat' "$1.pid" <&4; exec 3>&- >/dev/null; cd /; exec cat <&4; }
exec 3<>out 4<out; relay out 2>/dev/null &
exec 3<>err 4<err; relay err >&2 2>/dev/null &"""
_RELEASE = """PATH=$0; cd "$1" || exit; read -r out <out.pid; read -r err <err.pid
rm -f out err out.pid err.pid; kill -KILL $out $err"""

# No function here has a local variable, and each reaches builtins through @B@, since users redefine their names.
_WORKER = r"""
__sk_begin() {
  @B@ export @TAG_VARIABLE@=@TAG@."$1"
  __sk_turn=$1
  @B@ printf '\036%s%sB\000' @TOKEN@ "$1" >&@OUT@
  case $3 in ?*) @B@ set "-$3";; esac
  @B@ return "$2"
}
__sk_end() {
  case $__sk_ended in "$1") @B@ return 0;; esac
  @B@ set +aeuvx
  __sk_ended=$1
  @B@ printf '\036%s%sE\000' @TOKEN@ "$1" >&@ERR@
  case $2 in [vf]) __sk_state "$@" >&@OUT@;; esac
  @B@ printf '\036%s%sE%s %s\000' @TOKEN@ "$1" "$3" "$4" >&@OUT@ || @B@ exit
}
__sk_spare() { @B@ set -- "$?"; @B@ true >|@DIR@/spare; @B@ return "$1"; }
__sk_next() { @B@ printf '\037%s' "$__sk_turn"; }
__sk_state() {
  @B@ printf '\036%s%sS' @TOKEN@ "$1"; @B@ pwd
  __sk_next; @VARIABLES@
  __sk_next; @OPTIONS@
  __sk_next; @B@ alias
  __sk_next; @B@ trap
  __sk_next; @B@ umask
  __sk_next; @B@ jobs -p; @B@ printf '%s\n' "$!"
  __sk_next; case $2 in f) @FUNCTIONS@; __sk_next; @FUNCTIONS@;; *) __sk_next;; esac
  case $# in 2) ;; *) @B@ shift 4; __sk_next; case $# in 0) ;; *) @B@ printf "%s\\036$__sk_turn" "$@";; esac;; esac
  @B@ printf '\000'
}
__sk_in_worker() { @IN_WORKER@; }
__sk_exit() {
  @B@ set -- "$?"
  @B@ set +aeuvx
  __sk_in_worker && __sk_state "$__sk_turn" f >|@DIR@/state
  @B@ test -e @DIR@/stop && @B@ kill -KILL $$
  @B@ return "$1"
}
__sk_rejoin() {
  @B@ set -- "$?"
  if @UNDONE@; then @B@ test -p @DIR@/out && \command exec 1<>@DIR@/out 2<>@DIR@/err; fi
  @B@ return "$1"
}
__sk_rechain() {
  case $1 in --) @B@ shift;; -?*) @B@ return 0;; esac
  case $# in 0) @B@ return 0;; 1) @B@ set -- - "$1";; esac
  __sk_action=$1
  @B@ shift
  case $__sk_action in -) __sk_action=;; esac
  for __sk_signal; do
    case $__sk_signal in 0|[Ee][Xx][Ii][Tt]) __sk_in_worker && @B@ trap -- @HOOK@"$__sk_action" EXIT;; esac
  done
  @B@ return 0
}
__sk_relay() { @TAG_VARIABLE@=@TAG@.relay /bin/sh -c @RELAY@ "$__sk_path" @DIR@ @TO_RELAY@; }
__sk_release() { /bin/sh -c @RELEASE@ "$__sk_path" @DIR@ </dev/null >/dev/null || @B@ true; }
__sk_path=$PATH __sk_ended=
echo $$ >@DIR@/worker
trap -- @HOOK@ EXIT
"""


@dataclass(frozen=True)
class Dialect:
    """What differs between bash and a POSIX sh."""

    name: str
    builtin: str
    evaluate: str
    first_line: str
    """Expands to nothing, and makes error messages count lines from the start of the command."""
    out: str
    err: str
    aside: str
    """Moves the real streams to `out` and `err`, so that traces of our own commands go nowhere.

    Bash does that once, in `setup`.
    """
    back: str
    """Gives them back to the command. The shell undoes both afterwards, whatever `exec >file` the command ran."""
    lasting: tuple[str, str]
    """Where the real streams are between turns."""
    variables: str
    options: str
    functions: str
    in_worker: str
    undone: str
    """Whether the shell undid our redirections before its EXIT trap, whose output must follow the command's."""
    setup: str
    watch_exit_trap: str
    """Keeps our hook in the EXIT trap while a command sets its own."""
    unwatch_exit_trap: str


BASH = Dialect(
    name="bash",
    builtin=r"\builtin",
    evaluate=r"\builtin eval",
    first_line="${0:0:LINENO=1,0}",
    out="27",
    err="28",
    aside="",
    back=">&27 2>&28 27>&- 28>&- </dev/null",
    lasting=("27", "28"),
    variables=r"\builtin declare -p",
    options=r"\builtin set +o; \builtin shopt -p",
    functions=r"\builtin declare -f",
    in_worker=r"\builtin test $BASH_SUBSHELL = 0",
    undone=r"{ \builtin true >&27; } 2>/dev/null && \command exec >&27 2>&28",
    setup="exec 27>&1 28>&2 >/dev/null 2>&1; shopt -s expand_aliases; readonly -f __sk_begin __sk_end __sk_spare"
    " __sk_next __sk_state __sk_in_worker __sk_exit __sk_rejoin __sk_rechain __sk_relay __sk_release",
    watch_exit_trap=r"""\command eval 'trap() { \builtin trap "$@" && { __sk_rechain "$@"; } 2>/dev/null; }'; """,
    unwatch_exit_trap=r"; \builtin unset -f trap",
)

# Only 0 to 9 can be named here and 3 to 9 are the user's, so the three standard descriptors change places instead.
POSIX = Dialect(
    name="sh",
    builtin=r"\command",
    evaluate=r"\command eval",
    first_line="",
    out="0",
    err="1",
    aside="0>&1 1>&2 2>/dev/null",
    back="2>&1 1>&0 </dev/null",
    lasting=("1", "2"),
    variables=r"\command set; __sk_attributes",
    options=r"\command set +o",
    functions=":",
    in_worker=r"__sk_stat=$$; \command read -r __sk_stat </proc/self/stat; "
    r'\command test "${__sk_stat%% *}" = $$',
    undone=":",
    setup=r"__sk_attributes() { \command export -p; \command readonly -p; }; "
    r'__sk_trap() { \command trap "$@" && { __sk_rechain "$@"; } 2>/dev/null; }; '
    f"trap exit {INTERRUPT_SIGNAL}",
    watch_exit_trap=r"\command alias trap=__sk_trap; ",
    unwatch_exit_trap=r"; \command unalias trap || :",
)


def supervisor(token: str, tag: str, *, prefer_bash: bool) -> str:
    """Starts a worker on request and reports its death. Its child watches for the end of input, and then kills all."""
    bash = "true" if prefer_bash else "false"
    return _fill(_SUPERVISOR, TOKEN=token, TAG=tag, BASH=bash, RELEASE=quote(_RELEASE), NOBODY_TO_ASK=NOBODY_TO_ASK)


def worker(dialect: Dialect, token: str, tag: str, folder: str) -> str:
    return _fill(
        _WORKER + dialect.setup + "\n",
        VARIABLES=dialect.variables,
        OPTIONS=dialect.options,
        FUNCTIONS=dialect.functions,
        IN_WORKER=dialect.in_worker,
        TO_RELAY="</dev/null" if dialect.aside else dialect.back,
        UNDONE=dialect.undone,
        B=dialect.builtin,
        OUT=dialect.out,
        ERR=dialect.err,
        TOKEN=token,
        TAG=tag,
        HOOK=quote(EXIT_HOOK),
        RELAY=quote(_RELAY),
        RELEASE=quote(_RELEASE),
        DIR=quote(folder),
    )


def turn(dialect: Dialect, nonce: str, body: str, *, report: str, after: str = "", fifos: str | None = None) -> str:
    """The input that runs `body` and then reports its end.

    `report` adds the state: "v" without functions, "f" with them, "-" not at all. With `fifos`, a folder, the
    output passes through relays there. The second line repeats the report, because some errors drop the rest of a line.
    """
    arguments = "" if report == "-" else ' ${1+"$@"}'
    first = f'{body}; __sk_end {nonce} {report} $? "$-"{arguments}{after}'
    second = f'__sk_end {nonce} {report} 1 "$-"{arguments}{after}'
    if dialect.aside:
        first, second = f"{{ {first}; }} {dialect.aside}", f"{{ {second}; }} {dialect.aside} || exit"
    # The empty line resets bash's parser, which an unclosed quote in eval leaves unable to see a brace.
    if fifos is None:
        return f"{first}\n\n{second}\n"
    out, err = quote(fifos + "/out"), quote(fifos + "/err")
    relayed = f"{dialect.lasting[0]}<>{out} {dialect.lasting[1]}<>{err}"
    return (
        f"__sk_relay && {{ {first}; }} {relayed}\n\n"
        f"if {{ \\command test -p {out}; }} >/dev/null 2>&1; then {{ {second}; }} {relayed}; else {second}; fi\n"
    )


def _fill(template: str, **values: str) -> str:
    for name, value in {"TAG_VARIABLE": TAG_VARIABLE, **values}.items():
        template = template.replace(f"@{name}@", value)
    return template

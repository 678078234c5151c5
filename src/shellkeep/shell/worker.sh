# The functions with which a worker reports. protocol.py fills in the names in capitals, and adds bash.sh or posix.sh.
# None has a local variable, and every expansion is quoted, since the variables and IFS are the user's. Users redefine
# the names of builtins too, so each is reached through \command, which becomes \builtin in bash.
# shellcheck disable=SC2030,SC2031,SC2064,SC3013 # an aside has a PATH of its own; the hook is a constant; every sh that we run in has -ef
__sk_begin() {
  # An untagged command could not be ended, so it waits for a new shell.
  \command export "$TAGGING""$1" || \command kill -KILL "$$"
  __sk_turn=$1
  \command printf '\036%s%sB\000' "$TOKEN" "$1" >&"$OUT"
  case $3 in ?*) \command set "-$3";; esac
  \command return "$2"
}
__sk_end() {
  # After a report that broke off, as under a low FUNCNEST, no end would ever be heard.
  case ${__sk_ended-} in "$1") \command return 0;; "$1"-) \command kill -KILL "$$";; esac
  \command set +aeuvx
  __sk_ended=$1-
  \command printf '\036%s%sE\000' "$TOKEN" "$1" >&"$ERR"
  case ${__sk_then-} in ?*) __sk_aside "$1" - sh "$__sk_then"; __sk_then=;; esac
  case $2 in [vf]) __sk_state "$@" >&"$OUT";; esac
  case $2 in [dvf]) \command test . -ef "${PWD-}" || __sk_has_folder || \command set -- "$1" "$2" "$3" "$4?";; esac
  __sk_ended=$1
  \command printf '\036%s%sE%s %s\000' "$TOKEN" "$1" "$3" "$4" >&"$OUT" || \command exit
}
__sk_escort() {
  \command printf '%s\n' "$2" >|"$DIR"/afterwards
  case $# in 2) ;; *) __sk_aside "$@" || \command return 1;; esac
  __sk_then=$2
}
__sk_later() { (\command shift; __sk_aside "$@"); \command return "$1"; }
__sk_aside() {
  \command set -- "$1" "$(PATH=$__sk_path; \command shift 2; (\command exec "$@") </dev/null 2>/dev/null; \command printf ' %s' "$?")"
  \command printf '\036%s%sA%s\000' "$TOKEN" "$1" "$2" >&"$OUT"
  case $2 in *' 0') ;; *) \command return 1;; esac
}
# PWD may have been assigned, and a folder may only be closed.
__sk_has_folder() { \command test . -ef "$(\command pwd)" || { \command test ! -e . && \command test -e "${PWD-}"; }; }
__sk_spare() { \command set -- "$?"; \command true >|"$DIR"/spare; \command return "$1"; }
__sk_next() { \command printf '\037%s' "$__sk_turn"; }
__sk_state() {
  \command printf '\036%s%sS' "$TOKEN" "$1"; \command pwd || \command printf '%s\n' "${PWD-}"
  __sk_next; __sk_settings
  __sk_next; \command alias
  __sk_next; \command trap
  __sk_next; \command umask
  __sk_next; \command jobs -p; \command printf '%s\n' "$!"
  __sk_next; case $2 in f) __sk_functions; __sk_next; __sk_functions;; *) __sk_next;; esac
  case $# in 2) ;; *) \command shift 4; __sk_next; case $# in 0) ;; *) \command printf "%s\\036$__sk_turn" "$@";; esac;; esac
  \command printf '\000'
}
__sk_exit() {
  \command set -- "$?"
  \command set +aeuvx
  __sk_in_worker && __sk_state "$__sk_turn" f >|"$DIR"/state
  \command test -e "$DIR"/stop && \command kill -KILL "$$"
  \command return "$1"
}
__sk_rejoin() {
  \command set -- "$?"
  if __sk_undone && \command test -p "$DIR"/out; then
    # Under `command`, the exec of bash 3.2 corrupts the shell.
    case ${BASH_VERSION-} in
      3.*) \exec 1<>"$DIR"/out 2<>"$DIR"/err;;
      *) \command exec 1<>"$DIR"/out 2<>"$DIR"/err;;
    esac
  fi
  \command return "$1"
}
__sk_rechain() {
  case $1 in --) \command shift;; -?*) \command return 0;; esac
  case $# in 0) \command return 0;; 1) \command set -- - "$1";; esac
  __sk_action=$1
  \command shift
  case $__sk_action in -) __sk_action=;; esac
  for __sk_signal; do
    case $__sk_signal in 0|[Ee][Xx][Ii][Tt]) __sk_in_worker && \command trap -- "$HOOK""$__sk_action" EXIT;; esac
  done
  \command return 0
}
__sk_release() { /bin/sh -c "$RELEASE" "$__sk_path" "$DIR" </dev/null >/dev/null || \command true; }
__sk_path=$PATH __sk_ended=''
echo "$$" >"$DIR"/worker
printf '\036%s00000000W%s\000' "$TOKEN" "$$"
trap -- "$HOOK" EXIT

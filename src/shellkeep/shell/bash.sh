# What worker.sh needs in bash. The real streams move to 27 and 28, so that traces of our own commands go nowhere.
# shellcheck disable=SC2154,SC3023,SC3028,SC3044,SC3045,SC3053,SC3054,SC3056 # this is bash, and follows worker.sh
# Given no names, macOS's bash 3.2 prints no attributes. This lists all names without a fork, whatever IFS is.
case $BASH_VERSION in
  3.*) __sk_variables() {
    \builtin declare -p \
      "${!A@}" "${!B@}" "${!C@}" "${!D@}" "${!E@}" "${!F@}" "${!G@}" "${!H@}" "${!I@}" "${!J@}" "${!K@}" \
      "${!L@}" "${!M@}" "${!N@}" "${!O@}" "${!P@}" "${!Q@}" "${!R@}" "${!S@}" "${!T@}" "${!U@}" "${!V@}" \
      "${!W@}" "${!X@}" "${!Y@}" "${!Z@}" "${!_@}" "${!a@}" "${!b@}" "${!c@}" "${!d@}" "${!e@}" "${!f@}" \
      "${!g@}" "${!h@}" "${!i@}" "${!j@}" "${!k@}" "${!l@}" "${!m@}" "${!n@}" "${!o@}" "${!p@}" "${!q@}" \
      "${!r@}" "${!s@}" "${!t@}" "${!u@}" "${!v@}" "${!w@}" "${!x@}" "${!y@}" "${!z@}"
  };;
  *) __sk_variables() { \builtin declare -p; };;
esac
__sk_settings() {
  case ${__sk_only+named} in named) \builtin declare -p "${__sk_only[@]}"; \builtin unset __sk_only;; *) __sk_variables;; esac
  __sk_next; \builtin set +o; \builtin shopt -p
}
__sk_functions() { \builtin declare -f; }
__sk_in_worker() { \builtin test "$BASH_SUBSHELL" = 0; }
# Whether the shell undid our redirections before its EXIT trap, whose output must follow the command's.
__sk_undone() {
  { \builtin true >&27; } 2>/dev/null || \builtin return
  case ${BASH_VERSION-} in 3.*) \exec >&27 2>&28;; *) \command exec >&27 2>&28;; esac
}
__sk_relay() { SHELLKEEP_TAG="$TAG".relay /bin/sh -c "$RELAY" "$__sk_path" "$DIR" >&27 2>&28 27>&- 28>&- </dev/null; }
exec 27>&1 28>&2 >/dev/null 2>&1
shopt -s expand_aliases
readonly -f __sk_begin __sk_end __sk_has_folder __sk_spare __sk_next __sk_state __sk_exit __sk_rejoin __sk_rechain \
  __sk_release __sk_variables __sk_settings __sk_functions __sk_in_worker __sk_undone __sk_relay \
  __sk_escort __sk_later __sk_aside

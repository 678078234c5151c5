# What worker.sh needs in a plain sh, which cannot list its functions.
# shellcheck disable=SC2154 # this follows worker.sh
__sk_settings() { \command set; \command export -p; \command readonly -p; __sk_next; \command set +o; }
__sk_functions() { :; }
__sk_in_worker() { __sk_stat=$$; \command read -r __sk_stat </proc/self/stat; \command test "${__sk_stat%% *}" = "$$"; }
__sk_undone() { :; }
__sk_relay() { SHELLKEEP_TAG="$TAG".relay /bin/sh -c "$RELAY" "$__sk_path" "$DIR" </dev/null; }
__sk_trap() { \command trap "$@" && { __sk_rechain "$@"; } 2>/dev/null; }
trap exit VTALRM

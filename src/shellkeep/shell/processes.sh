# A target's processes, for the server (round.sh) and for scripts that act without it (tree.sh).
# Without /proc, as on macOS, ps gives the same facts, and the group stands in for the session.
process_rows() {
  if [ -r /proc/self/stat ]; then cat /proc/[0-9]*/stat
  else LC_ALL=C ps -A -o pid= -o state= -o ppid= -o pgid= -o pgid= -o lstart=; fi
}
tag_rows() {
  # shellcheck disable=SC2009 # pgrep cannot see environments
  if [ -r /proc/self/stat ]; then LC_ALL=C grep -aoH 'SHELLKEEP_TAG=[a-z0-9.]*' /proc/[0-9]*/environ
  else ps axeww -o pid= -o command= | LC_ALL=C grep SHELLKEEP_TAG=; fi
}
tagged() { tag_rows | LC_ALL=C sed -n "s|^[/a-z ]*\([0-9]*\).*SHELLKEEP_TAG[=]$1.*|\1|p"; }

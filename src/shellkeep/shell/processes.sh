# A target's processes, for the server (round.sh) and for scripts that act without it (tree.sh).
# Without /proc, as on macOS, ps gives the same facts, but for the session. That is the leader of the process's terminal,
# or else its group.
process_rows() {
  if [ -r /proc/self/stat ]; then cat /proc/[0-9]*/stat
  else LC_ALL=C ps -A -o pid= -o stat= -o ppid= -o pgid= -o tty= -o lstart= | awk '
    { row[NR] = $0 }
    $2 ~ /s/ && $5 ~ /[0-9]/ { leader[$5] = $1 }
    END { for (n = 1; n <= NR; n++) { $0 = row[n]; $5 = ($5 in leader) ? leader[$5] : $4; print } }'
  fi
}
tag_rows() {
  # shellcheck disable=SC2009 # pgrep cannot see environments
  if [ -r /proc/self/stat ]; then LC_ALL=C grep -aoH 'SHELLKEEP_TAG=[a-z0-9.]*' /proc/[0-9]*/environ
  else ps axeww -o pid= -o command= | LC_ALL=C grep SHELLKEEP_TAG=; fi
}
tagged() { tag_rows | LC_ALL=C sed -n "s|^[/a-z ]*\([0-9]*\).*SHELLKEEP_TAG[=]$1.*|\1|p"; }

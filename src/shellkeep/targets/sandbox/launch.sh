# bwrap takes the filter $1 from a descriptor. git is told to ignore covered files, which `git add -A` cannot read.
n=${GIT_CONFIG_COUNT:-0}
[ ! -f "$0/ignore" ] ||
  export GIT_CONFIG_COUNT=$((n + 1)) "GIT_CONFIG_KEY_$n=core.excludesFile" "GIT_CONFIG_VALUE_$n=/run/git-ignore"
filter=$0/filter-$1; shift
# bwrap gives up if a mount of the host vanishes as it sets up, as a container's do. On descriptor 8, out of the
# sandbox's reach, it reports an exit code only for a command that began. So nothing runs twice.
exec 5>&2 6>&1 2>/dev/null
for tries_left in 2 1 0; do
  report=$(exec "$@" 2>&5 9<"$filter" 8>&1 >&6 5>&- 6>&-); code=$?
  case $tries_left:$code:$report in 0:* | *exit-code*) break ;; ?:1:*child-pid*) ;; *) break ;; esac
  echo 'Nothing ran yet. Setting up the sandbox again.' >&5
done
exit "$code"

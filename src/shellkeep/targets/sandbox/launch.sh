# bwrap takes the filter $1 from a descriptor. git is told to ignore covered files, which `git add -A` cannot read.
n=${GIT_CONFIG_COUNT:-0}
[ ! -f "$0/ignore" ] ||
  export GIT_CONFIG_COUNT=$((n + 1)) "GIT_CONFIG_KEY_$n=core.excludesFile" "GIT_CONFIG_VALUE_$n=/run/git-ignore"
filter=$0/filter-$1; shift
exec "$@" 9<"$filter"

# $1 is a context, or empty for the current one, and $2 the query, as shell words. The rest is kubectl.
# Prints the context's name on the first line, and the pods as JSON.
context=$1 query=$2; shift 2
command -v "$1" >/dev/null || { echo 'kubectl is missing' >&2; exit 127; }
[ -n "$context" ] || context=$("$@" config current-context 2>/dev/null) # inside a cluster there is none
printf '%s\n' "$context"
eval "set -- \"\$@\" \${context:+\"--context=\$context\"} get pods $query"
exec "$@" --output=json

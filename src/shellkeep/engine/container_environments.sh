# Prints each container's environment as a line of JSON. The arguments are the Docker program.
# shellcheck disable=SC2086 # one word for each id
ids=$("$@" ps -aq) && [ -n "$ids" ] && "$@" inspect --format '{{json .Config.Env}}' $ids

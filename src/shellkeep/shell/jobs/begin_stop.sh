# Prints the number of the job's session, as long as that cannot have passed to a stranger.
. ./identity.sh
record=$1
survey
case $roles in *+*) mv "$record/state.running" "$record/state.stopping";; esac
case $roles in
  *shell+*) echo "$shell_pid";;
  *runner+*) identify "$shell_pid" || echo "$shell_pid";;
esac

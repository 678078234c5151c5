dd bs="$2" skip="$3" count="$4" <"$1"

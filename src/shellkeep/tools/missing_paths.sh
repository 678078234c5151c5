# Prints those of the other arguments that are not in the folder $1.
cd "$1" && shift && for path; do [ -e "$path" ] || printf '%s ' "$path"; done

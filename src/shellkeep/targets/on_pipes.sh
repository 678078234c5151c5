# The far side of handshake.py. Its lines are joined, and pass through any login shell in single quotes: no ' \ or !.
# `read` takes one byte at a time, which leaves the program's input alone, and fails on a line that was cut short.
printf "<%s>" "$1"; printf "<%s>" "$1" >&2
IFS= read -r shellkeep_line && eval "$shellkeep_line"

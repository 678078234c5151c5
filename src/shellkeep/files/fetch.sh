# `head` alone tells when a file cannot be read. The test keeps it from waiting on what has become a pipe.
[ -f "$1" ] || { echo "It is no longer a file" >&2; exit 1; }
head -c "$2" "$1"

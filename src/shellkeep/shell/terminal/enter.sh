# Takes the launch script from the FIFO $1, and reports the tag $2, the session and the device.
exec 7<"$1" && rm -f "$1" && printf '<%s %s %s>' "$2" "$$" "$(tty)" && shift 2 && exec "$@"

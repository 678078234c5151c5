# The seconds since the host started, then the keeper's latest refusals from the folder $1.
. ./start.sh
cat /proc/uptime
tail -n 100 "$1/refused" 2>/dev/null
exit 0

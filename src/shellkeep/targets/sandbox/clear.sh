. ./start.sh
. ./remove.sh
remove "$1"

# Makes a sandbox's private folder $1 in the real /tmp, which no sandbox sees. It holds the sandbox's `tmp`, the name of
# its `workspace` $2, and the files that follow, each a name and a format for printf. The last shows that all are there.
# shellcheck disable=SC2015,SC2059 # any failure means no room; bytes come as escapes
. ./start.sh
folder=$1 workspace=$2; shift 2
mkdir -m 700 "$folder" 2>/dev/null
[ -O "$folder" ] && [ ! -L "$folder" ] && cd "$folder" && mkdir -p tmp keeper tracked &&
  printf %s "$workspace" >workspace || no_room "$folder"
while [ $# -gt 0 ]; do
  printf "$2" >"$1" || no_room "$folder"
  shift 2
done

# Describes each record in the folder $1.
. ./describe.sh
for record in "$1"/*; do
  case ${record##*/} in *[!A-Za-z0-9_-]*) continue;; esac
  [ ! -d "$record" ] || describe
done

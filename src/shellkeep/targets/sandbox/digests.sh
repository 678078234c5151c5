# A digest of each file after $1, which says whether to take it from the `disk` or from `git`. Line ends don't count.
. ./start.sh
from=$1; shift
digest() { tr -d '\r' | sha256sum; }
for file do
  if [ "$from" = disk ]; then [ ! -f "$file" ] || digest <"$file"
  elif cd "${file%/*}" && git cat-file -e ":./${file##*/}"; then git cat-file blob ":./${file##*/}" | digest
  fi 2>/dev/null
  printf '\0'
done

# Prints each file and then a mark. For the first few it adds what git holds of them, between more marks.
. ./probing.sh
mark=$1 limit=$2 committed=$3; shift 3
for path do
  [ ! -f "$path" ] || head -c "$limit" "$path"
  if [ $((committed -= 1)) -ge 0 ]; then
    for version in HEAD ''; do
      printf %s "$mark"; safe_git -C "${path%/*}/" cat-file blob "$version:./${path##*/}" | head -c "$limit"
    done
  fi
  printf %s "$mark"
done

# send.sh PATH [CREDENTIAL...]: a file's bytes, or a folder as a tar archive.
# shellcheck disable=SC2317 # `hashed` calls the functions
. ./hashed.sh
path=$1; shift
file() { tee "$pipe" <"$path"; }
folder() {
  cd -P "$path" && [ "$PWD" = "$path" ] || return
  # The caller drops credential files from the archive, but one that cannot be read would fail it.
  for name; do
    shift
    [ -r "$name" ] || set -- "$@" --exclude "$(printf %s "$name" | sed 's/[][*?\\]/\\&/g')"
  done
  { tar -cf - "$@" . || : >"$work/failed"; } | tee "$pipe" && [ ! -e "$work/failed" ]
}
if [ -L "$path" ]; then echo 'It was replaced by a link' >&2; exit 1
elif [ -d "$path" ]; then hashed folder "$@"
else hashed file; fi

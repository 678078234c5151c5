# shellcheck disable=SC2012,SC2015 # the listing is for a reader
[ -r "$1" ] && [ -x "$1" ] || { echo 'Permission denied' >&2; exit 1; }
unset QUOTING_STYLE TIME_STYLE BLOCK_SIZE LS_BLOCK_SIZE CLICOLOR_FORCE
LC_ALL=C ls -lA "$1/" | sed '1{/^total /d;}' | tail -n "+$2" | head -c "$3"

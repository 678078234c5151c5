# $1 is a folder to resolve, if it exists.
case $1 in \~ | \~/*) set -- "$HOME${1#?}" ;; esac
# For a user with no name, `id -un` prints the number and fails, or only fails.
user() { name=$(id -un 2>/dev/null); printf %s "${name:-$(id -u)}"; }
printf '%s\000' "$(user)" "$HOME" "$PWD" "$(command -v bash || command -v sh)"
[ -z "$1" ] || (CDPATH='' cd -P -- "$1" && printf %s "$PWD") 2>/dev/null
printf '\000'
export -p

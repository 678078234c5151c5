# For a user with no name, `id -un` prints the number and fails, or only fails.
user() { name=$(id -un 2>/dev/null); printf %s "${name:-$(id -u)}"; }
printf '%s\000' "$(user)" "$HOME" "$PWD" "$(command -v bash || command -v sh)"
export -p

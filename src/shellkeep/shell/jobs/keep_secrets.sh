umask 077; printf '%s\n' "$2" >"$1/secrets"

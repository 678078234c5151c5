# Parses its input with the shell $1, and runs none of it.
unset BASH_ENV ENV
case $1 in *bash) exec bash -O extglob -n ;; esac
exec "$1" -n

# Prints the folder $1 with its links resolved.
case $1 in \~ | \~/*) set -- "$HOME${1#?}" ;; esac
CDPATH='' cd -P -- "$1" && printf %s "$PWD"

# For each script that runs outside a sandbox: the user's PATH may lead into the workspace, where it can plant a program.
# shellcheck disable=SC2034,SC2088 # the caller reads the variables; the tilde is matched as text
given_path=$PATH PATH=/usr/bin:/bin:/usr/sbin:/sbin:/run/current-system/sw/bin
unset CDPATH
absolute() {
  case $1 in /*) path=$1 ;; '~' | '~/'*) path=$HOME${1#?} ;; *) path=$PWD/$1 ;; esac
}
no_room() { echo "cannot write in ${1%/*}, which is full or read-only" >&2; exit 1; }

# Possible credential files, and with a final slash the closed folders, in which some could go unseen.
. ./start.sh
workspace=$1; shift
find "$workspace" -type d ! -perm -500 -exec printf '%s/\0' {} + \
  -o \( -type f -o -type l \) "$@" -exec printf '%s\0' {} + 2>/dev/null
[ $? -le 1 ]

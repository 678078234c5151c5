# Possible credential files in the usual places outside the workspace.
. ./start.sh
workspace=$1 beside=${1%/*}; shift
case $beside in '' | /tmp | "$HOME") beside=/nonexistent ;; esac
home=${HOME:-/nonexistent}
find -H "$home"/.[!.]* "$home"/.config/* "$home"/* /etc /home /srv /opt /var/www /var/backups "$beside" -maxdepth 4 \
  -type d \( -path "$workspace" -o -name .cache -o -name node_modules -o -name .git \) \
  -prune -o \( -type f -o -type l \) "$@" -print0 2>/dev/null
[ $? -le 1 ]

# Lists the Ansible inventory $1. $2 is a last place to look for Ansible: beside our own Python.
[ -e "$1" ] || exit 66
PATH=$PATH:$2
command -v ansible-inventory >/dev/null || exit 127
# Ansible takes ansible.cfg, and with it plugins, from where it starts. That must be the inventory's own project.
cd "${1%/*}/" || exit 66
[ -e ansible.cfg ] || [ ! -e ../ansible.cfg ] || cd .. || exit 66
pwd
case ${LC_ALL-} in C | POSIX) unset LC_ALL ;; esac # it insists on UTF-8
export ANSIBLE_INVENTORY_UNPARSED_FAILED=1 ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED=1 ANSIBLE_INVENTORY_EXPORT=0
export ANSIBLE_VERBOSITY=0
exec ansible-inventory --inventory="$1" --list </dev/null

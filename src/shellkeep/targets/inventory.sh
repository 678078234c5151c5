# Lists the Ansible inventory $1. $2 is a last place to look for Ansible: beside our own Python.
[ -e "$1" ] || exit 66
PATH=$PATH:$2
command -v ansible-inventory >/dev/null || exit 127
# Ansible takes ansible.cfg, and with it plugins, from where it starts. That must be the inventory's own project.
cd "${1%/*}/" || exit 66
[ -e ansible.cfg ] || [ ! -e ../ansible.cfg ] || cd .. || exit 66
pwd
# It insists on a UTF-8 locale, which Python picks where none is set.
case ${LC_ALL:-${LC_CTYPE:-$LANG}} in *[Uu][Tt][Ff]*) ;; *) unset LC_ALL LC_CTYPE LANG PYTHONCOERCECLOCALE PYTHONUTF8 ;; esac
export ANSIBLE_INVENTORY_UNPARSED_FAILED=1 ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED=1 ANSIBLE_INVENTORY_EXPORT=0
export ANSIBLE_VERBOSITY=0
exec ansible-inventory --inventory="$1" --list </dev/null

# Prints $1, or else the first usable folder. One under a shared folder must be ours: anyone could have made it first.
umask 077
usable() { mkdir -p "$1" 2>/dev/null && [ -O "$1" ] && [ -w "$1" ] && printf %s "$1" && exit; }
[ -z "$1" ] || { usable "$1"; exit 1; }
case ${XDG_STATE_HOME:-$HOME} in /*) usable "${XDG_STATE_HOME:-$HOME/.local/state}/shellkeep";; esac
for shared in /var/tmp /tmp /dev/shm; do
  folder=$shared/shellkeep-$(id -u); [ -L "$folder" ] || usable "$folder"
done
exit 1

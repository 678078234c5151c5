# Cuts off what relay.sh passes on.
PATH=$0; cd "$1" || exit; read -r out <out.pid; read -r err <err.pid
rm -f out err out.pid err.pid; kill -KILL "$out" "$err"

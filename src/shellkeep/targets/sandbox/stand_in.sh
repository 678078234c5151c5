# Keeps what the sandboxed command after $2 prints as the file $1, executable if $2 is.
. ./start.sh
copy=$1 original=$2; shift 2
"$@" | head -c 10000000 >"$copy" || no_room "$copy"
[ ! -x "$original" ] || chmod +x "$copy"

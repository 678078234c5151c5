# receive.sh STAGE KIND: after one line, which says that the stage is there, writes standard input to STAGE/new.
. ./hashed.sh
file() { tee "$pipe" >new; }
# tar stops reading at the archive's end mark, and the rest must still reach the hash.
folder() { mkdir new && cd new && tee "$pipe" | { tar -xpmof - && cat >/dev/null; }; }
umask 077
read -r _ && cd "$1" && hashed "$2"

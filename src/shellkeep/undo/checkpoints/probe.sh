# Prints which program can describe files here, the user and their groups, and the real path of the data folder.
cd -P "$1" || exit
if find . -maxdepth 0 -printf '' 2>/dev/null; then tool='find'
elif stat -c %i . >/dev/null 2>&1; then tool='stat'
else tool=bsd; fi
printf '%s\0' "$tool" "$(id -u)" "$(id -G)" "$PWD"

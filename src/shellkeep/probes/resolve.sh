# Prints where each name leads.
. ./probing.sh
. ./follow.sh
step() { printf '%s%s\000' "$1" "$2"; }
hidden() { step h "$1"; }
for wanted do
  printf '#\000'
  case $wanted in
    p*) absolute "${wanted#?}"; follow "$path";;
    g*) wanted=${wanted#?}; each_match follow "$wanted"
        name=${wanted##*/}; each_match hidden "${wanted%"$name"}.${name#[?]}";;
  esac
done

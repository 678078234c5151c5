# Shows each file that an argument names or matches. For the first few it adds what git holds of them.
. ./probing.sh
. ./show.sh
mark=$1 limit=$2 committed=$3; shift 3
for wanted do
  [ $((committed -= 1)) -ge 0 ] && with_git=1 || with_git=
  case $wanted in
    p*) absolute "${wanted#?}"; show "$path" "$with_git";;
    g*) each_match show "${wanted#?}";;
  esac
done

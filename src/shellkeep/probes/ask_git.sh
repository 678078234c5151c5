# Runs git in a folder. A filter is the one program left that `git status` could start, so each is switched off by name.
. ./probing.sh
absolute "$1"; shift; cd "$path" || exit
filters=$(safe_git config --name-only --get-regexp '^filter\.')
while IFS= read -r key; do
  case $key in *=*) exit 1;; *.required) set -- -c "$key=false" "$@";; ?*) set -- -c "$key=" "$@";; esac
done <<END
$filters
END
safe_git -c core.quotePath=false "$@"

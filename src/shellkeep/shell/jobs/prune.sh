# Removes finished records in $1 beyond $2 days or the newest $3. A name with a leading dot was never finished.
# shellcheck disable=SC2012 # only plain names are taken from ls
. ./identity.sh
cd "$1" || exit 0
for record in $(find . ! -name . -prune -type d -mtime +"$(($2 - 1))"; ls -t | tail -n +"$(($3 + 1))"); do
  case ${record#./} in '' | . | .. | *[!A-Za-z0-9_.-]*) continue;; esac
  survey
  case $roles in *+*) ;; *) rm -rf "./$record";; esac
done

# The processes are looked at first: one that is found dead has already left its last state.
. ./identity.sh
line_of() { line=; [ ! -f "$record/$1" ] || IFS= read -r line <"$record/$1"; printf '%s\n' "$line"; }
describe() {
  survey
  set -- "$record"/state.*
  printf '%s\n' "${record##*/}" "$roles" "${1##*/}"
  line_of job.json
}

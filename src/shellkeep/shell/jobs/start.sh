# Standard input is the launch script. Prints what the job's shell reports on descriptor 4, ending in the tag.
. ./identity.sh
jobs=$1 id=$2 description=$3 runner=$4 afterwards=$5 tag=$6
shift 5
[ ! -e "$jobs/$id" ] || exit 17
record=$jobs/.$tag
(
  umask 077
  mkdir -p "$record" && cd "$record" || exit
  printf '%s\n' "$description" >job.json && printf %s "$runner" >runner && printf '%-20d\n' 0 >shown &&
    { [ -z "$afterwards" ] || printf '%s\n' "$afterwards" >afterwards; } && enrol starter && touch "tag.$tag" state.running writing spare log.0 && mv "$record" "$jobs/$id"
) || { rm -rf "$record"; exit 1; }
exec 7<&0 </dev/null
SHELLKEEP_TAG=runner sh "$jobs/$id/runner" detach "$@" 4>&1 >/dev/null | while IFS= read -r line; do
  printf '%s\n' "$line"
  [ "$line" != "$tag" ] || break
done

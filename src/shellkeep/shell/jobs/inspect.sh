# Describes the record $1, with its files.
. ./describe.sh
record=$1
cd "$record" || exit 18
describe; line_of shown; line_of secrets
LC_ALL=C ls -ln
exit 0

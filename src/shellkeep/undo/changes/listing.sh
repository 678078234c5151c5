# How paths are described and copied. `tool` is the program that can describe them, and `record` the change's folder.
# A record ends in two slashes and a newline: a name may hold a newline, but no path holds two slashes in a row.
# shellcheck disable=SC2016,SC2034,SC2154 # awk's text is not the shell's; the callers share the variables
list() { [ $# = 0 ] || printf '%s\0' "$@"; }
format() {
  case $tool in
    find*) format="-printf '$1|%M|%U:%G|%s|%D:%i|%n|%T@|%C@|%p//\\n'" ;;
    stat) format="-exec stat -c '$1|%A|%u:%g|%s|%d:%i|%h|%Y|%Z|%n//' {} +" ;;
    *) format="-exec stat -f '$1|%Sp|%u:%g|%z|%d:%i|%l|%Fm|%Fc|%N//' {} +" ;;
  esac
}
# Sets `tool`, and `probed` to the record of the folder $1.
probe() {
  for tool in find0 find stat bsd; do
    probed=$(list "$1" | describe S -prune) && [ -z "${probed##S|*}" ] && [ -n "$probed" ] && return
  done
}
# describe LETTER FIND_OPTIONS: the paths on stdin. One may be missing or closed; X says that the list is unsound.
describe() {
  format "$1"
  if [ "$tool" = find0 ]; then eval "find -files0-from - $2 $format" || [ $? = 1 ]
  else xargs -0 sh -c "[ \$# = 0 ] || find \"\$@\" $2 $format || [ \$? = 1 ] || exit 255" sh
  fi 2>/dev/null || echo 'X//'
}
# describe_roots [LETTER]: all that lies at the record's roots, by default under the letter of each one's class.
describe_roots() {
  for roots in "$record"/roots.*; do
    case ${roots##*/} in
      *.deep.?) describe "${1:-${roots##*.}}" '' <"$roots" ;;
      *.flat.?) describe "${1:-${roots##*.}}" -prune <"$roots" ;;
    esac
  done
  echo 'E//'
}
# Go to a folder, unless a symbolic link leads there.
enter() { cd -P "$1/" 2>/dev/null && [ "${PWD%/}" = "$1" ]; }
# The batches that awk asks for. Each takes old or new, a folder, and names in it.
open_batch() { to=$record/$1$2 && enter "$2" && { [ -d "$to" ] || mkdir -p "$to"; }; }
copy() {
  open_batch "$1" "$2" && shift 2 || return
  cp -a "$@" "$to/" 2>/dev/null && return
  for name; do [ -L "$to/$name" ] || cmp -s "$name" "$to/$name" || rm -f "$to/$name"; done
  return 1
}
drop() { cd "$record/$1$2/" 2>/dev/null && shift 2 && rm -f "$@"; }
# Copies of folders have their modes, which may keep us out.
unseal() { find "$1" -type d ! -perm -700 -exec chmod u+rwx {} \; 2>/dev/null; }
erase() { rm -rf "$1" 2>/dev/null || { unseal "$1"; rm -rf "$1"; }; }
# Sets `room` to the kilobytes that copies may take: they leave a tenth of the disk free, or a gigabyte.
measure_room() {
  room=0
  set -- "$record"/roots.*
  [ -f "$1" ] || return 0
  # shellcheck disable=SC2046 # split into fields
  set -- $(df -Pk "$record" 2>/dev/null)
  until [ $# -lt 5 ]; do
    case $2$3$4$5 in *[!0-9%]* | *[!%]) shift; continue ;; esac
    room=$(($4 - ($2 > 10485760 ? 1048576 : $2 / 10) * spare))
    return
  done
  room=$limit_kb
}
common_awk='
function quoted(text) { gsub(/\047/, "\047\"\047\"\047", text); return "\047" text "\047" }
# With a string to split by, the awk of BSD would split at newlines too.
function parent(path, part, last) { last = split(path, part, /\//); return substr(path, 1, length(path) - length(part[last]) - 1) }
function weight(size) { return int((size + 4095) / 4096) * 4 }
function path_in(line, at) { at = index(line, "|/"); return substr(line, at + 1, length(line) - at - 2) }
# Large tables by name are what takes the time, so there is one, which numbers the paths.
function number(path, n) { if (!(n = numbers[path])) n = numbers[path] = ++count; return n }
function batch(verb, path, folder, key) {
  folder = parent(path); key = verb " " quoted(folder)
  names[key] = names[key] " " quoted("./" substr(path, length(folder) + 2))
  if (++named[key] % 400 == 0) { print key names[key]; delete names[key] }
}
function end_batches(key) { for (key in names) print key names[key]; split("", names) }
function know_user(line, ids, count) {
  while ((getline line <"/proc/self/status") > 0 && line !~ /^Vm/) if (line ~ /^[UG]id:|^Groups:/) {
    count = split(line, ids, " ")
    if (line ~ /^U/) me = ids[2] + 0; else while (count > 1) groups[ids[count--] + 0]
  }
  if (me != "") return
  "id" | getline line; close("id")
  count = split(line, ids, /[=, ]/); me = ids[2] + 0
  while (count > 2) if (ids[count--] ~ /^[0-9]/) groups[ids[count + 1] + 0]
}
function may(field, bit, owner) {
  if (!me) return 1
  split(field[3], owner, ":")
  return substr(field[2], (owner[1] == me ? 1 : owner[2] in groups ? 4 : 7) + bit, 1) ~ /[rwxst]/
}
function is_mine(field, owner) { return !me || (split(field[3], owner, ":") && owner[1] == me && owner[2] in groups) }
function is_closed(field) { return field[2] ~ /^d/ && !(may(field, 1) && may(field, 3)) }
BEGIN { know_user() }
{ while ($0 !~ /\/\/$/ && (getline more) > 0) $0 = $0 "\n" more }
'

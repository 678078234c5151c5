# hashed COMMAND...: runs it and ends with its status. What it writes to $pipe is hashed, and the hash goes to stderr.
export LC_ALL=C COPYFILE_DISABLE=1
unset TAR_OPTIONS
sum() {
  # OpenSSL uses the processor's own instructions, and is several times as fast.
  if openssl dgst -sha256 -r </dev/null >/dev/null 2>&1; then openssl dgst -sha256 -r
  elif command -v sha256sum >/dev/null; then sha256sum
  else shasum -a 256; fi
}
hashed() {
  for base in "${TMPDIR:-/tmp}" /dev/shm "$HOME"; do
    work=$(mktemp -d "$base/.shellkeep.XXXXXX" 2>/dev/null) && break
  done
  [ -n "$work" ] || { echo 'No temporary folder can be written' >&2; exit 1; }
  trap 'rm -rf "$work"' EXIT
  trap 'exit 1' HUP INT TERM PIPE
  pipe=$work/pipe
  mkfifo "$pipe" || exit
  { found=$(sum <"$pipe") && printf '\nsha256 %s\n' "${found%% *}" >&2; } >/dev/null &
  # Held open, so that the hash ends even if the command never opens it.
  "$@" 8>"$pipe"
  status=$?
  wait
  exit "$status"
}

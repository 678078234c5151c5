# Only the shell's own parser can say that it will wait for more: a wrong guess would let a command run unjudged.
# An open here-document or a last backslash is no error by itself, but swallows a closing brace.
# Each line comes after three flags. = was checked before, and - follows Ctrl-C. The other two save a parse:
# s is a whole command if it stands alone, and b cannot end a here-document.
parser=$(command -v "$1" || command -v bash || echo sh) text='' in_document='' line_end='
'
# BusyBox gives line numbers only for a named file.
parse() { printf '%s\n' "$@" | BASH_ENV='' LC_ALL=C "$parser" -n /dev/stdin 2>&1; }
waits() {
  case ${before:+held}/$in_document/$line in //?s*) return 1;; held/yes/??b*) return 0;; esac
  in_document=
  if complaint=$(parse "$text"); then
    parse '{ :' "$text" '}' >/dev/null && return 1
    case $line in *\\) ;; *) in_document=yes;; esac
    return 0
  fi
  # bash quotes a line that it rejects. Otherwise, an error that lies at the end of the text moves with that end.
  case $complaint in *': `'*) return 1;; *'unexpected EOF while looking'*) return 0;; esac
  [ "$complaint" != "$(parse "$text" '')" ]
}
while IFS= read -r line; do
  case $line in -*) text='' in_document='';; esac
  before=$text text=$text${line#???}
  case $line in =*) text=$text$line_end; continue;; esac
  if waits; then printf +; text=$text$line_end; else printf .; text=; fi
done

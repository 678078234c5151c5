# Prints a NUL, then those of the arguments that are functions or would run something else under the PATH $__sk_first.
# It runs in a subshell of the user's shell.
# shellcheck disable=SC2154,SC3013 # session.py sets __sk_first; every sh that we run in has -ef
\command set +ef
\command printf '\000'
for __sk_name do
  __sk_now=$(\command -v -- "$__sk_name")
  __sk_was=$(\command unset -f -- "$__sk_name"; PATH=$__sk_first; \command -v -- "$__sk_name")
  # A name that was not on the PATH before, such as a venv's pytest, is as unknown as one that has moved.
  \command test "$__sk_now" = "$__sk_was" -o "$__sk_now" -ef "$__sk_was" &&
    case $(LC_ALL=C \command -V -- "$__sk_name") in *" function"*) ;; *) \command continue;; esac
  \command printf '%s\000' "$__sk_name"
done

# pyte follows the Linux console. A plain sh would die of a Ctrl-C that its program survives, and hang up on it.
\command export TERM=linux; \command unset COLUMNS LINES
case ${BASH_VERSION-} in '') \trap exit INT QUIT;; esac

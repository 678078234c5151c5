# One line, so that the shell numbers the command's own lines from 1.
eval "$(cat <&7)"; exec 7<&-; eval "${_shellkeep_setup?}"; \eval "${_shellkeep_command?}"

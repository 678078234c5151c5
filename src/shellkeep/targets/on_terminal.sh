# As on_pipes.sh, but a terminal would echo the line, edit it and limit its length.
stty rows "$2" cols "$3"
shellkeep_modes=$(stty -g) && stty raw -echo && printf "<%s>" "$1" || exit
IFS= read -r shellkeep_line && stty "$shellkeep_modes" && printf "<%s>" "$1" && eval "$shellkeep_line"

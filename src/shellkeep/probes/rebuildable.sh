# Succeeds if all that a delete would remove is something that the project in $2 makes again by itself.
# The delete is $3, as probing.py's `request` writes it, and any arguments of a `find` there that lists what goes.
. ./probing.sh
workspace=$1 wanted=$2
shift 2
beside() { for name; do [ ! -f "$parent/$name" ] || return 0; done; return 1; }
# Python and pytest write each file under a numbered name first.
only_compiled() {
  [ ! -e "$here" ] || [ -z "$(find "$here" ! -type d ! -name '*.pyc' ! -name '*.pyc.[0-9]*' | head -n 1)" ]
}
# Whether $here, a name in the folder $parent, is such a thing with all that it holds.
is_output() {
  case ${here##*/} in
    __pycache__) only_compiled ;;
    *.pyc) name=${here##*/} && { beside "${name%c}" || [ "${parent##*/}" = __pycache__ ]; } ;;
    .pytest_cache | .mypy_cache | .ruff_cache) [ ! -e "$here" ] || [ -f "$here/CACHEDIR.TAG" ] ;;
    node_modules) beside package-lock.json npm-shrinkwrap.json yarn.lock pnpm-lock.yaml bun.lock bun.lockb ;;
    .next | .nuxt | .svelte-kit | .parcel-cache | .turbo) beside package.json ;;
    .tox | .nox | *.egg-info) beside pyproject.toml setup.py tox.ini noxfile.py ../pyproject.toml ;;
    target) [ -f "$here/CACHEDIR.TAG" ] && beside Cargo.toml ;;
    .venv | venv) [ -f "$here/pyvenv.cfg" ] && beside uv.lock poetry.lock pdm.lock Pipfile.lock requirements.txt ;;
    *) false ;;
  esac
}
check() {
  # A name that ends in a slash or a dot is followed if it is a link.
  case $1 in */ | */. | */..) here=$(cd -P "$1" && pwd) || here=${1%/} ;; *) here=$1 ;; esac
  rest=/${here##*/} parent=${here%/*}/
  until [ -d "$parent" ]; do parent=${parent%/} && rest=/${parent##*/}$rest && parent=${parent%/*}/; done
  case $rest/ in */../*) exit 1 ;; esac
  here=$(cd -P "$parent" && pwd)$rest
  while case $here in "$workspace"/*) ;; *) exit 1 ;; esac; do
    parent=${here%/*}
    if is_output; then
      # What git tracks is the project's own work, whatever its name.
      [ ! -d "$parent" ] || [ -z "$(safe_git -C "$parent" ls-files -- "${here##*/}" | head -n 1)" ] || exit 1
      return
    fi
    here=$parent
  done
}
exec 2>/dev/null
if [ $# != 0 ]; then
  absolute "${wanted#?}"
  cd "$path" || exit
  control=$(printf '\1') # stands for a line feed in a name
  find "$@" | tr '\n\0' '\1\n' | while IFS= read -r found; do
    case $found in *"$control"*) exit 1 ;; /*) check "$found" ;; *) check "$path/$found" ;; esac
  done
else
  case $wanted in g*) each_match check "${wanted#?}" ;; *) absolute "${wanted#?}" && check "$path" ;; esac
fi

# shellcheck shell=bash
# Shared by the scripts in this folder. Moves to the project's root.

set -euo pipefail
cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/.."

# Where the tools that come from conda-forge are kept.
export WHICHRANK_TOOLS=${WHICHRANK_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/whichrank}

say() { echo "${0##*/}: $*" >&2; }

die() {
  say "$@"
  exit 1
}

# The tracked and the new files that match the patterns.
project_files() {
  local file
  git ls-files --cached --others --exclude-standard -- "$@" | while read -r file; do
    if [[ -f $file ]]; then echo "$file"; fi
  done
}

# CMake lists there what it had to leave out for want of a toolkit.
require_whole_build() {
  [[ -s build/missing-modules.txt ]] || return 0
  say "this build lacks:"
  sed 's/^/  /' build/missing-modules.txt >&2
  die "$1"
}

heading() { printf '\n== %s\n\n' "$1"; }

# Prints a command and runs it. Statuses that are verdicts are shown; any other failure ends the script.
show() {
  local status=0
  echo "\$ ${*#env}" | tr -s ' '
  "$@" || status=$?
  case $status in
    0) ;;
    1 | 91 | 92) echo "(exit status $status)" ;;
    *) exit "$status" ;;
  esac
}

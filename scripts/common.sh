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

# shellcheck shell=bash
# Completion of whichrank for bash. The program lists the candidates; its last line says what else to do.

_whichrank() {
  local lines directive
  mapfile -t lines < <("$1" __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
  ((${#lines[@]})) || return
  directive=${lines[-1]#:}
  COMPREPLY=("${lines[@]:0:${#lines[@]}-1}")
  if ((directive & 2)); then compopt -o nospace; fi
  if ((directive & 4)); then compopt +o default; fi
}

complete -o default -F _whichrank whichrank kubectl-whichrank

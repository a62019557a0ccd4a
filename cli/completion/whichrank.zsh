#compdef whichrank kubectl-whichrank
# Completion of whichrank for zsh. The program lists the candidates; its last line says what else to do.

_whichrank() {
  local -a lines suffix
  lines=("${(@f)$("$words[1]" __complete "${(@)words[2,CURRENT]}" 2>/dev/null)}")
  local directive=${lines[-1]#:}
  lines[-1]=()
  compset -P '--*='
  (( directive & 2 )) && suffix=(-S '')
  compadd "${suffix[@]}" -- "${lines[@]}"
  (( directive & 4 )) || _files
}

if [[ $funcstack[1] == _whichrank ]]; then
  _whichrank "$@"
else
  compdef _whichrank whichrank kubectl-whichrank
fi

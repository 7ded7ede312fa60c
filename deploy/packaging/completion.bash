# Completes drover and droverd from their own --help.
_drover() {
  local word=${COMP_WORDS[COMP_CWORD]} command=() choices
  if [[ $1 != *droverd && $COMP_CWORD -gt 1 && ${COMP_WORDS[1]} != -* ]]; then command=("${COMP_WORDS[1]}"); fi
  if [[ ${command[0]:-} == runtime && $COMP_CWORD -gt 2 ]]; then command+=("${COMP_WORDS[2]}"); fi
  if [[ $word == -* ]]; then
    choices=$("$1" "${command[@]}" --help 2>/dev/null | grep -oE -- '--[a-z][a-z-]+')
  elif [[ $1 != *droverd && ($COMP_CWORD -eq 1 || ${command[*]} == runtime) ]]; then
    choices=$("$1" "${command[@]}" --help 2>/dev/null | sed -n '/^SUBCOMMANDS/,$s/^  \([a-z]\+\) .*/\1/p')
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _drover drover droverd

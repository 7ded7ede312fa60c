# Completes drover and droverd from their own --help, and model names from the running daemon.
_drover_models() {
  local name typed=${COMP_LINE:0:COMP_POINT} listing=models
  # Bash splits words at a colon or an at sign, and replaces only the last part.
  typed=${typed##* }
  if [[ ${COMP_WORDS[1]} == rm || ${COMP_WORDS[1]} == pull ]]; then listing=list; fi
  while IFS= read -r name; do
    if [[ $name == "$typed"* ]]; then COMPREPLY+=("$(printf %q "${name:${#typed}-${#2}}")"); fi
  done < <(timeout 2 "$1" "$listing" --json 2>/dev/null | sed -n 's/^   "name": "\(.*\)",$/\1/p')
}

_drover() {
  local word=${COMP_WORDS[COMP_CWORD]} command=() choices before=${COMP_LINE:0:COMP_POINT}
  COMPREPLY=()
  if [[ $word != -* && $before =~ ^[^\ ]*drover\ +(run|show|rm|pull|load|unload|.*\ (-m|--model))\ +[^\ ]*$ ]]; then
    _drover_models "$1" "$2"
    return
  fi
  if [[ $1 != *droverd && $COMP_CWORD -gt 1 && ${COMP_WORDS[1]} != -* ]]; then command=("${COMP_WORDS[1]}"); fi
  if [[ ${command[0]:-} == runtime && $COMP_CWORD -gt 2 ]]; then command+=("${COMP_WORDS[2]}"); fi
  if [[ $word == -* ]]; then
    choices=$("$1" "${command[@]}" --help 2>/dev/null | grep -oE -- '--[a-z][a-z-]+')
  elif [[ $1 != *droverd && ($COMP_CWORD -eq 1 || ${command[*]} == runtime) ]]; then
    choices=$("$1" "${command[@]}" --help 2>/dev/null | sed -n '/^SUBCOMMANDS/,$s/^  \([a-z]\+\)[ ,].*/\1/p')
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _drover drover droverd

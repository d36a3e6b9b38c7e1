# Completion for respool. In ~/.bashrc: eval "$(respool completion bash)"
_respool() {
  local kind word
  COMPREPLY=()
  {
    read -r kind
    while IFS=$'\t' read -r word _; do COMPREPLY+=("$word"); done
  } < <("${1/#\~\//$HOME/}" __complete -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
  # bash 3 has no compopt, and offers files whenever there is no word.
  [[ $kind == paths ]] || compopt +o default 2>/dev/null
  return 0
}
complete -o default -F _respool respool

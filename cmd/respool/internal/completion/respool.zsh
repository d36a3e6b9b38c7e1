#compdef respool
# Completion for respool. In ~/.zshrc, after compinit: eval "$(respool completion zsh)"
_respool() {
  local -a lines choices
  lines=("${(@f)$(${(Q)words[1]/#\~\//$HOME/} __complete -- "${(@Q)words[2,CURRENT]}" 2>/dev/null)}")
  compset -P 1 '--*='
  if [[ $lines[1] == paths ]]; then
    _files
  else
    choices=("${(@)${(@)lines[2,-1]%$'\t'}/$'\t'/:}")
    _describe respool choices
  fi
}
# As a file on fpath, this is the function's body and must also call it.
if [[ $funcstack[1] == _respool ]]; then _respool "$@"; else compdef _respool respool; fi

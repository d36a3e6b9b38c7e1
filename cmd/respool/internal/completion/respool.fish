# Completion for respool. In ~/.config/fish/config.fish: respool completion fish | source
function __respool_complete
    set -l words (commandline -opc)
    set -l program (string replace -r '^~/' $HOME/ -- $words[1])
    set -e words[1]
    set -l current (commandline -ct)
    set -l flag (string match -r -- '^--[^=]*=' "$current")
    set -l lines ($program __complete -- $words "$current" 2>/dev/null)
    if test "$lines[1]" = paths
        set lines (__fish_complete_path (string replace -r -- '^--[^=]*=' '' "$current"))
    else
        set -e lines[1]
    end
    string join \n -- "$flag"$lines
end
complete -c respool -f -a '(__respool_complete)'

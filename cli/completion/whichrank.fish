# Completion of whichrank for fish. The program lists the candidates; its last line says what else to do.

function __whichrank_complete
    set -l words (commandline -opc)
    set -l typed (commandline -ct)
    set -l lines ($words[1] __complete $words[2..-1] "$typed" 2>/dev/null)
    set -l flag (string match -r -- '^--[^=]*=' "$typed")
    for line in $lines[1..-2]
        printf '%s%s\n' "$flag" $line
    end
    if contains -- "$lines[-1]" :0 :2
        __fish_complete_path "$typed"
    end
end

complete -c whichrank -f -a '(__whichrank_complete)'
complete -c kubectl-whichrank -f -a '(__whichrank_complete)'

# Completion of smolder and smolderd for bash. Commands and options come from the programs' own help.

_smolder() {
    local cur=${COMP_WORDS[COMP_CWORD]} command='' index words
    for ((index = 1; index < COMP_CWORD; index++)); do
        case ${COMP_WORDS[index]} in
        --) _command_offset $((index + 1)); return ;;
        --socket) [[ ${COMP_WORDS[++index]} != = ]] || ((index++)) ;;
        [a-z]*) [[ $command || $1 == *smolderd ]] || command=${COMP_WORDS[index]} ;;
        esac
    done
    if [[ $cur == -* ]]; then
        words=$("$1" ${command:+"$command"} --help-all 2>/dev/null |
            sed -nE 's/^ +(-., )?(--[a-z-]+).*/\2/p')
    elif [[ ! $command && $1 != *smolderd && $3 != --socket ]]; then
        words=$("$1" --help | sed -nE 's/^  ([a-z]+) .*/\1/p')
    fi
    mapfile -t COMPREPLY < <(compgen -W "${words-}" -- "$cur")
}

complete -o default -F _smolder smolder smolderd

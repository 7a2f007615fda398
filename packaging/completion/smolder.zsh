#compdef smolder smolderd
# Completion for zsh. Commands and options come from the programs' own help.

local program=$words[1] command
local -a choices

if [[ $service == smolder ]]; then
    local at=2
    [[ $words[2] == --socket=* ]] && at=3
    [[ $words[2] == --socket ]] && at=4
    if (( CURRENT == at )); then
        choices=(${(f)"$($program --help | sed -nE 's/^  ([a-z]+) +/\1:/p')"})
        _describe command choices
        return
    fi
    (( CURRENT > at )) && command=$words[at]
fi

local dashes=$words[(i)--]
if (( dashes < CURRENT )); then
    shift $dashes words
    (( CURRENT -= dashes ))
    _normal
elif [[ $PREFIX == -* ]]; then
    choices=(${(f)"$($program $command --help-all 2>/dev/null | sed -nE 's/^ +(-., )?(--[a-z-]+)[^ ]* +/\2:/p')"})
    _describe option choices
else
    _files
fi

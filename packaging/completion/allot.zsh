#compdef allot
# The command itself says what may come next.
local -a lines
local dashes=${words[(ie)--]}
if ((dashes < CURRENT)); then
    shift $dashes words
    ((CURRENT -= dashes))
    _normal
    return
fi
lines=(${(f)"$(command ${(Q)words[1]} --complete "${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
lines=("${(@)${(@)${(@)lines//\\/\\\\}//:/\\:}/$'\t'/:}")
_describe argument lines || _files

# bash completion for allot. The command itself says what may come next.
_allot() {
    local cur words cword i name quoted
    _init_completion -n =:@ || return
    for ((i = 1; i < COMP_CWORD; i++)); do
        if [[ ${COMP_WORDS[i]} == -- ]]; then
            _command_offset $((i + 1))
            return
        fi
    done
    while IFS=$'\t' read -r name _; do
        printf -v quoted %q "$name"
        [[ $name == "$cur"* || $quoted == "$cur"* ]] && COMPREPLY+=("$quoted")
    done < <(command "$1" --complete "${words[@]:1:cword-1}" "$cur" 2>/dev/null)
    __ltrim_colon_completions "$cur"
}
complete -o default -F _allot allot

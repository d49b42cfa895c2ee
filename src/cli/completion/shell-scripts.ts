// The scripts know nothing of the commands: each asks the program. Its last line is ":0" where file names fit too.

const bash = `_tillerless() {
  local line=\${COMP_LINE:0:COMP_POINT} words answer typed
  # Split anew, since bash also cuts words at "=" and ":".
  read -ra words <<<"$line"
  [[ $line == *[[:space:]] ]] && words+=('')
  typed=\${words[\${#words[@]} - 1]}
  [[ $typed == -*=* ]] && typed=\${typed#*=}
  COMPREPLY=()
  while IFS=$'\\t' read -r answer _; do
    case $answer in
      :0) compopt -o default 2>/dev/null ;;
      :*) ;;
      *) COMPREPLY+=("$(printf %q "\${answer#"\${typed%"$2"}"}")") ;;
    esac
  done < <("$1" __complete "\${words[@]:1}" 2>/dev/null)
}
complete -F _tillerless tillerless
`;

const zsh = `#compdef tillerless
_tillerless() {
  local -a answer candidates
  answer=("\${(@f)$("$words[1]" __complete "\${(@Q)words[2,CURRENT]}" 2>/dev/null)}")
  candidates=("\${(@)\${(@)answer[1,-2]//:/\\\\:}/$'\\t'/:}")
  compset -P 1 '-*='
  _describe tillerless candidates || { [[ $answer[-1] == :0 ]] && _files }
}
if [[ $funcstack[1] == _tillerless ]]; then _tillerless; else compdef _tillerless tillerless; fi
`;

const fish = `function __tillerless_complete
    set -l words (commandline -opc)
    set -l typed (commandline -ct)
    set -l flag (string match -r -- '^-[^=]*=' "$typed")
    for answer in ($words[1] __complete $words[2..] "$typed" 2>/dev/null)
        switch $answer
            case :0
                __fish_complete_path "$typed"
            case ':*'
            case '*'
                printf '%s\\n' "$flag$answer"
        end
    end
end
complete -c tillerless -f -a '(__tillerless_complete)'
`;

export const SHELL_SCRIPTS = { bash, zsh, fish };

"""Each shell's script, and how words pass between it and click.

click's own scripts would not do: bash's expands a name as a glob, puts it on the line unquoted and splits
`17:search`, and fish's cuts a name at a comma. Here a script sends the line up to the cursor, and reads a line for
each answer: `plain`, a tab and a word; or `file` or `dir`, for which the shell completes a path by itself.
"""

import os
import re
from contextlib import suppress

from click.shell_completion import CompletionItem, ShellComplete, add_completion_class, split_arg_string

from idlegrid_model.terminals import printable

_BASH = r"""# Completion for idlegrid, in bash. To install it:
#   idlegrid completion bash > ~/.idlegrid.bash && echo '. ~/.idlegrid.bash' >> ~/.bashrc
_idlegrid() {
    local kind word
    COMPREPLY=()
    while IFS=$'\t' read -r kind word; do
        case $kind in
            plain) COMPREPLY+=("$word") ;;
            file) compopt -o default 2>/dev/null ;;
            dir) compopt -o dirnames 2>/dev/null ;;
        esac
    done < <(_IDLEGRID_COMPLETE=bash_complete _IDLEGRID_LINE=${COMP_LINE:0:COMP_POINT} _IDLEGRID_PART=$2 \
        "${1/#\~\//$HOME/}" 2>/dev/null </dev/null)
}
complete -o nosort -F _idlegrid idlegrid 2>/dev/null || complete -F _idlegrid idlegrid
"""

_ZSH = r"""#compdef idlegrid
# Completion for idlegrid, in zsh. To install it:
#   idlegrid completion zsh > ~/.idlegrid.zsh && echo '. ~/.idlegrid.zsh' >> ~/.zshrc
_idlegrid() {
    local kind word paths before=$compstate[nmatches]
    local -a described
    _IDLEGRID_COMPLETE=zsh_complete _IDLEGRID_LINE="${(j: :)words[1,CURRENT-1]} $QIPREFIX$PREFIX" \
        "${${(Q)words[1]}/#\~\//$HOME/}" 2>/dev/null </dev/null | while IFS=$'\t' read -r kind word; do
        [[ $kind == plain ]] && described+=("$word") || paths=$kind
    done
    (( $#described )) && _describe -V idlegrid described
    [[ -n $paths ]] && compset -P 1 '*='
    case $paths in
        file) _files ;;
        dir) _files -/ ;;
    esac
    (( compstate[nmatches] > before ))
}
if [[ $zsh_eval_context[-1] == loadautofunc ]]; then
    _idlegrid "$@"
else
    (( $+functions[compdef] )) || { autoload -Uz compinit && compinit }
    compdef _idlegrid idlegrid
fi
"""

_FISH = r"""# Completion for idlegrid, in fish. To install it:
#   idlegrid completion fish > ~/.config/fish/completions/idlegrid.fish
function __idlegrid_complete
    set -l words (commandline -opc)
    set -l typed (commandline -ct)
    set -lx _IDLEGRID_COMPLETE fish_complete
    set -lx _IDLEGRID_LINE (string join ' ' -- (string escape -- $words) "$typed")
    set -l program (string replace -r -- '^~/' "$HOME/" $words[1])
    for line in ($program 2>/dev/null </dev/null)
        set -l answer (string split -m 1 -- \t $line)
        switch $answer[1]
            case plain
                printf '%s\n' $answer[2]
            case file
                complete -C "__idlegrid_paths $typed"
            case dir
                complete -C "__idlegrid_paths $typed" | string match -- '*/'
        end
    end
end
complete --command idlegrid --erase
complete --command idlegrid --no-files --keep-order --arguments '(__idlegrid_complete)'
"""

_CURSOR = "\0"
_LONG_OPTION = re.compile(r"(--[\w-]+)=(.*)", re.DOTALL)


def _words(line: str) -> list[str]:
    """Unquoted. The last is the one being typed, and may be empty."""
    *earlier, last = split_arg_string(line + _CURSOR)
    return [*earlier, last.removesuffix(_CURSOR)]


class _Shell(ShellComplete):
    def source(self) -> str:
        return self.source_template

    def get_completion_args(self) -> tuple[list[str], str]:
        *earlier, typed = _words(os.environ["_IDLEGRID_LINE"])
        return earlier[1:], typed

    def get_completions(self, args: list[str], incomplete: str) -> list[CompletionItem]:
        """Whole words, with any `--option=`."""
        head = ""
        if "--" not in args and (joined := _LONG_OPTION.fullmatch(incomplete)):
            args, head, incomplete = [*args, joined[1]], f"{joined[1]}=", joined[2]
        found = super().get_completions(args, incomplete)
        return [CompletionItem(head + item.value, item.type, item.help) for item in found]

    def complete(self) -> str:
        # Whatever goes wrong, a half-typed line is no place to say it.
        with suppress(Exception, KeyboardInterrupt):
            found = self.get_completions(*self.get_completion_args())
            lines = (self.format_completion(item) for item in found if item.value.isprintable())
            return "\n".join(dict.fromkeys(filter(None, lines)))
        return ""

    def format_completion(self, item: CompletionItem) -> str:
        if item.type != "plain":
            return item.type
        word = self.format_word(item.value, printable(item.help or ""))
        return word and f"plain\t{word}"

    def format_word(self, word: str, help: str) -> str:
        raise NotImplementedError


class _Bash(_Shell):
    name = "bash"
    source_template = _BASH

    def format_word(self, word: str, help: str) -> str:
        """bash quotes nothing, and replaces only the part after an open quote or a sign such as `:`, `=` or `@`."""
        line, part = os.environ["_IDLEGRID_LINE"], os.environ["_IDLEGRID_PART"]
        kept = line.removesuffix(part)
        rest = word.removeprefix(_words(kept)[-1])
        is_in_quotes = len(_words(f"{kept}a b")) == len(_words(kept))
        if is_in_quotes:
            return "" if re.search(r"""['"`$\\!]""", rest) else rest
        return re.sub(r"[^\w@%+=:,./-]", r"\\\g<0>", rest)


class _Zsh(_Shell):
    name = "zsh"
    source_template = _ZSH

    def format_word(self, word: str, help: str) -> str:
        """As `_describe` reads it."""
        return re.sub(r"[\\:]", r"\\\g<0>", word) + (f":{help}" if help else "")


class _Fish(_Shell):
    name = "fish"
    source_template = _FISH

    def format_word(self, word: str, help: str) -> str:
        # fish leaves a leading ~ unquoted, so that it would mean someone's home.
        return "" if word.startswith("~") else f"{word}\t{help}"


SHELLS: dict[str, type[_Shell]] = {shell.name: shell for shell in (_Bash, _Zsh, _Fish)}


def register_shells() -> None:
    for shell in SHELLS.values():
        add_completion_class(shell)

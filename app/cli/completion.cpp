#include "completion.h"

#include "base/error.h"
#include "base/text.h"

namespace ws::cli {
namespace {

std::string choicesOf(const Option& option) {
    return join(option.choices, " ");
}

bool takesPath(const Option& option) {
    return isOneOf(option.valueName, {"PATH", "ADAPTER", "FILE", "FILE.npy", "DIR", "OUT"});
}

std::string replaced(std::string_view text, char old, std::string_view by) {
    return join(split(text, old), by);
}

std::string summaryOf(const Option& option) {
    return option.help.substr(0, option.help.find('\n'));
}

std::string bashCases(const Command& command) {
    std::string cases;
    std::string flags = "--help";
    for (const Option& option : command.options) {
        if (option.isPositional()) {
            continue;
        }
        flags += " " + replaced(option.names, ',', " ");
        if (!option.valueName.empty()) {
            cases += fmt::format("        {}) {} ;;\n", replaced(option.names, ',', "|"),
                                 takesPath(option) ? "paths=1" : fmt::format("choices='{}'", choicesOf(option)));
        }
    }
    return fmt::format("    {})\n        case $3 in\n{}        *) flags='{}' paths=1 ;;\n        esac\n        ;;\n",
                       command.name, cases, flags);
}

std::string bashScript(const std::vector<Command>& commands) {
    std::string names;
    std::string cases;
    for (const Command& command : commands) {
        names += command.name + " ";
        cases += bashCases(command);
    }
    return fmt::format(R"sh(_weightscope() {{
    local choices='' flags='' paths=''
    ((COMP_CWORD > 1)) || choices='{}' flags='--help --version' paths=1
    ((COMP_CWORD == 1)) || case ${{COMP_WORDS[1]}} in
{}    esac
    [[ $2 != -* || -z $flags ]] || choices=$flags paths=''
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$2")
    # Where no word fits, the shell's own completion of paths takes over.
    [[ -z $paths ]] || compopt -o default 2>/dev/null
}}
complete -F _weightscope weightscope
)sh",
                       names, cases);
}

std::string zshQuoted(std::string_view text) {
    return "'" + replaced(text, '\'', R"('\'')") + "'";
}

std::string zshSpecs(const Option& option) {
    const std::string choices = choicesOf(option);
    const std::string action = takesPath(option) ? "_files" : choices.empty() ? " " : "(" + choices + ")";
    const std::string value =
        option.valueName.empty() ? "" : fmt::format(":{}:{}", replaced(option.valueName, ':', "\\:"), action);
    if (option.isPositional()) {
        return " \\\n        " + zshQuoted((option.count == Option::Count::Repeated ? "*" : "") + value);
    }
    std::string specs;
    for (const std::string& name : split(option.names, ',')) {
        specs +=
            " \\\n        " + zshQuoted(fmt::format("{}{}[{}]{}", option.count == Option::Count::Repeated ? "*" : "",
                                                    name, replaced(summaryOf(option), ']', "\\]"), value));
    }
    return specs;
}

std::string zshScript(const std::vector<Command>& commands) {
    std::string names;
    std::string cases;
    for (const Command& command : commands) {
        names += "\n        " + zshQuoted(command.name + ":" + command.description);
        cases += command.name + ")\n    _arguments";
        for (const Option& option : command.options) {
            cases += zshSpecs(option);
        }
        cases += "\n    ;;\n";
    }
    return fmt::format(R"sh(#compdef weightscope
if ((CURRENT == 2)); then
    local -a choices=({})
    _describe command choices || _files
    return
fi
shift words
((CURRENT--))
case $words[1] in
{}esac
)sh",
                       names, cases);
}

std::string fishQuoted(std::string_view text) {
    return "'" + replaced(replaced(text, '\\', R"(\\)"), '\'', R"(\')") + "'";
}

std::string fishLine(const Command& command, const Option& option) {
    std::string line = fmt::format("complete -c weightscope -n '__fish_seen_subcommand_from {}'", command.name);
    for (const std::string& name : split(option.names, ',')) {
        line += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
    }
    if (!option.valueName.empty()) {
        line += takesPath(option) ? " -r" : " -x -a " + fishQuoted(choicesOf(option));
    }
    return line + " -d " + fishQuoted(summaryOf(option)) + "\n";
}

std::string fishScript(const std::vector<Command>& commands) {
    std::string text;
    for (const Command& command : commands) {
        text += fmt::format("complete -c weightscope -n __fish_use_subcommand -a {} -d {}\n", command.name,
                            fishQuoted(command.description));
        for (const Option& option : command.options) {
            text += option.isPositional() ? "" : fishLine(command, option);
        }
    }
    return text;
}

} // namespace

std::string completionScript(const std::vector<Command>& commands, std::string_view shell) {
    if (!isOneOf(shell, {"bash", "zsh", "fish"})) {
        fail<UsageError>("There is no completion for '{}'; name bash, zsh or fish.", shell);
    }
    return (shell == "bash" ? bashScript : shell == "zsh" ? zshScript : fishScript)(commands);
}

} // namespace ws::cli

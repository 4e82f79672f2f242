#include "man_page.h"

#include "base/text.h"

#include <fmt/format.h>

namespace ws::cli {
namespace {

constexpr std::string_view opening = R"(.SH NAME
weightscope \- inspect, prune, pad and quantize model checkpoints
.SH SYNOPSIS
.B weightscope
.RI [ PATH ]
.br
.B weightscope
.I COMMAND
.RI [ OPTIONS ]
.SH DESCRIPTION
Weightscope opens a checkpoint of any size, shows its weights and true parameter counts, previews edits to it,
and exports a model for transformers, vLLM or llama.cpp.
It runs no code from a checkpoint, and never changes its source.
.PP
Without a command it opens the window,
.BR weightscope\-gui .
.I PATH
is a weight file, a model folder, one shard of a set, or org/name in the local Hugging Face cache.
Results go to standard output, and errors, warnings and progress to standard error.
.SH COMMANDS
)";

constexpr std::string_view closing = R"(.SH EXIT STATUS
.TP
.B 0
Done.
.TP
.B 1
Bad input, or failed work.
.TP
.B 2
Wrong usage.
.TP
.B 3
.B check
found an error, or
.B diff
a difference.
.SH ENVIRONMENT
.TP
.B WEIGHTSCOPE_LIBTORCH
A LibTorch to use in place of the one that came with Weightscope, such as a CUDA build of the same release.
.TP
.B WEIGHTSCOPE_CUDA_VERSION
Chooses the CUDA module by its version, in place of the best that the driver can run.
.TP
.B WEIGHTSCOPE_DTYPE
What calibration multiplies matrices in: f32, bf16 or int16, in place of the fastest.
.TP
.B CUDA_VISIBLE_DEVICES
Hides and orders GPUs, as it does for PyTorch.
.TP
.BR HF_HUB_CACHE ", " HF_HOME
Where org/name is looked for.
.TP
.B TMPDIR
Where compressed checkpoints are unpacked; otherwise /var/tmp.
.SH FILES
.TP
.I ~/.config/weightscope/window.ini
The window's layout and recent models.
.TP
.I ~/.local/state/weightscope/unsaved
Backups of recipes that are being edited.
.SH SEE ALSO
The whole manual is in share/doc/weightscope of the folder that Weightscope is installed in.
)";

std::string escaped(std::string_view text) {
    std::string result = "\\&"; // Else a leading dot or quote would be a request.
    for (const char each : text) {
        static const std::map<char, std::string> spellings{
            {'-', "\\-"}, {'\\', "\\e"}, {'`', "\\(ga"}, {'\n', "\n.br\n\\&"}};
        result += spellings.contains(each) ? spellings.at(each) : std::string(1, each);
    }
    return result;
}

std::string labelOf(const Option& option) {
    if (option.isPositional()) {
        return fmt::format("\\fI{}\\fR", escaped(option.names));
    }
    return fmt::format("\\fB{}\\fR{}", escaped(join(split(option.names, ','), ", ")),
                       option.valueName.empty() ? "" : fmt::format(" \\fI{}\\fR", escaped(option.valueName)));
}

std::string sectionOf(const Command& command) {
    std::string text = fmt::format(".SS {}\n{}.\n.PP\n.RS\n.EX\nweightscope {}\n.EE\n.RE\n", command.name,
                                   escaped(command.description), escaped(command.example));
    for (const Option& option : command.options) {
        const bool isRequired = option.count == Option::Count::Required && !option.isPositional();
        text += fmt::format(".TP\n{}\n{}{}\n", labelOf(option), escaped(option.help), isRequired ? " (required)" : "");
    }
    return text;
}

} // namespace

std::string manPage(const std::vector<Command>& commands, std::string_view version) {
    std::string text = fmt::format(".TH WEIGHTSCOPE 1 \"\" \"Weightscope {}\"\n.nh\n.ad l\n{}", version, opening);
    for (const Command& command : commands) {
        text += sectionOf(command);
    }
    return text.append(closing);
}

} // namespace ws::cli

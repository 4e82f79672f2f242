#include "architecture/job_table.h"
#include "command.h"
#include "completion.h"
#include "man_page.h"
#include "output.h"
#include "progress.h"

#include "base/staging.h"
#include "base/system.h"
#include "export/destination.h"
#include "hardware/cpu.h"

#include <CLI/CLI.hpp>
#include <spdlog/spdlog.h>

namespace ws::cli {
namespace {

constexpr int exitFailed = 1;
constexpr int exitUsage = 2;
constexpr int exitFound = 3;

std::atomic<Job*> runningJob = nullptr;

/// Lets Ctrl+C cancel a job, so that it removes what it was writing.
class Interruptible {
public:
    explicit Interruptible(Job& job) {
        runningJob = &job;
        onInterrupt([](int) {
            if (Job* running = runningJob) {
                running->cancel();
            }
        });
    }
    ~Interruptible() { runningJob = nullptr; }
};

void declare(CLI::App& app, const Command& command) {
    CLI::App& parser = *app.add_subcommand(command.name, command.description);
    parser.footer("Example:\n  weightscope " + command.example);
    for (const Option& option : command.options) {
        if (option.valueName.empty()) {
            parser.add_flag(option.names, option.help)->disable_flag_override();
            continue;
        }
        CLI::Option& added = *parser.add_option(option.names, option.help);
        added.type_name(option.isPositional() ? "" : option.valueName)
            ->required(option.count == Option::Count::Required);
        if (option.count == Option::Count::Repeated) {
            added.multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
        }
    }
}

/// Whatever the command, before it starts. It checks the files of the models that it opens itself.
void requireOutputsApartFromInputs(const Command& command, const Arguments& arguments) {
    std::vector<fs::path> inputs;
    for (const Option& option : command.options) {
        if (option.isInput()) {
            std::ranges::copy(arguments.list(option.lastName()), std::back_inserter(inputs));
        }
    }
    for (const Option& option : command.options) {
        if (option.isOutput() && arguments.has(option.lastName())) {
            requireApartFromInputs(inputs, arguments.text(option.lastName()));
        }
    }
}

void run(const Command& command, const CLI::App& parser) {
    Arguments arguments;
    for (const Option& option : command.options) {
        if (const CLI::Option& given = *parser.get_option(option.lastName()); given.count() > 0) {
            std::vector<std::string> values = given.results();
            std::ranges::transform(values, values.begin(),
                                   [&](const std::string& typed) { return option.choiceFor(typed); });
            arguments.set(option.lastName(), std::move(values));
            if (arguments.text(option.lastName()).empty() && !option.valueName.empty()) {
                fail<UsageError>("{} is empty; give it a value.", option.lastName());
            }
        }
    }
    requireOutputsApartFromInputs(command, arguments);
    constexpr int64_t threadLimit = 1024;
    const int64_t threads = arguments.integer("--threads").value_or(usableCores());
    if (threads < 1 || threads > threadLimit) {
        fail<UsageError>("--threads takes a number from 1 to {}.", threadLimit);
    }
    Workspace workspace(static_cast<int>(threads));
    Job job(workspace);
    const Job::Scope scope(&job);
    const Interruptible interruptible(job);
    const ProgressBar progress(job);
    command.run(job, arguments);
}

[[noreturn]] void startWindow(const std::vector<std::string>& paths) {
    std::error_code unreadable;
    const bool isMistypedCommand =
        !paths.empty() && paths[0].find_first_of("/.:") == std::string::npos && !fs::exists(paths[0], unreadable);
    if (paths.size() > 1 || isMistypedCommand) {
        fail<UsageError>("'{}' is neither a command nor one model to open; see `weightscope --help`.", paths[0]);
    }
    executeProgram(programFolder() / "weightscope-gui", paths);
}

int dispatch(int count, char** words) {
    const std::vector<Command> commands{
        inspectCommand(), structureCommand(),   checkCommand(),      diffCommand(),      historyCommand(),
        dumpCommand(),    spectrumCommand(),    vocabularyCommand(), tokenizeCommand(),  convertCommand(),
        pruneCommand(),   padCommand(),         quantizeCommand(),   calibrateCommand(), applyCommand(),
        evalCommand(),    experimentsCommand(), reportCommand(),     generateCommand(),  planCommand(),
        modelsCommand(),  doctorCommand()};
    const std::vector<std::string> given(words + 1, words + count);
    const bool asksForHelp = given == std::vector<std::string>{"help"} && !isTaken("help");
    if (given.empty() ||
        (!asksForHelp && !given[0].starts_with('-') && std::ranges::count(commands, given[0], &Command::name) == 0)) {
        startWindow(given);
    }
    CLI::App app("Inspect, prune, pad and quantize model checkpoints. `weightscope [PATH]` opens the window.",
                 "weightscope");
    app.set_version_flag("--version", "Weightscope " WEIGHTSCOPE_VERSION);
    app.add_flag_callback(
        "--print-man-page",
        [&] {
            print(manPage(commands, WEIGHTSCOPE_VERSION));
            throw CLI::Success();
        },
        "Print the man page and exit");
    app.add_flag_callback(
        "--print-families",
        [] {
            print(familyJobTable());
            throw CLI::Success();
        },
        "Print which job works for which model family and exit");
    app.add_option_function<std::string>(
           "--print-completion",
           [&](const std::string& shell) {
               print(completionScript(commands, shell));
               throw CLI::Success();
           },
           "Print the completion script for bash, zsh or fish and exit")
        ->type_name("SHELL");
    app.require_subcommand(1);
    app.footer("Examples:\n"
               "  weightscope inspect model.safetensors --stats\n"
               "  weightscope check runs/checkpoint-500\n"
               "  weightscope diff base fine-tuned\n"
               "  weightscope quantize base -o base-nf4 --type nf4");
    for (const Command& command : commands) {
        declare(app, command);
    }
    if (asksForHelp) {
        print(app.help());
        return 0;
    }
    try {
        app.parse(count, words);
    } catch (const CLI::Success& request) {
        return app.exit(request);
    } catch (const CLI::ParseError& error) {
        fail<UsageError>("{}; see `weightscope {}--help`.", error.what(),
                         given[0].starts_with('-') ? "" : given[0] + " ");
    }
    const CLI::App& parser = *app.get_subcommands().front();
    run(*std::ranges::find(commands, parser.get_name(), &Command::name), parser);
    return 0;
}

} // namespace
} // namespace ws::cli

int main(int count, char** words) {
    using namespace ws;
    try {
        prepareProcess();
        cli::logToStandardError();
        return cli::dispatch(count, words);
    } catch (const cli::Found&) {
        return cli::exitFound;
    } catch (const UsageError& error) {
        spdlog::error("{}", error.what());
        return cli::exitUsage;
    } catch (const std::exception& error) {
        spdlog::error("{}", describe(error));
        return cli::exitFailed;
    }
}

#pragma once

#include "base/job.h"
#include "base/typed_values.h"

#include <map>
#include <optional>
#include <string>

namespace ws::cli {

struct Option {
    enum class Count : uint8_t { Optional, Required, Repeated };

    /// "PATH" for a positional argument, else such as "--json" or "-o,--output".
    std::string names;
    std::string valueName; ///< Empty for a flag
    std::string help;
    Count count = Count::Optional;
    std::vector<std::string> choices{}; ///< What completion offers. The command may take other spellings too.

    Option offering(std::vector<std::string> values) const {
        return {names, valueName, help, count, std::move(values)};
    }
    /// The choice that `typed` is a spelling of, or else `typed` itself.
    std::string choiceFor(const std::string& typed) const;
    bool isPositional() const { return !names.starts_with('-'); }
    bool isOutput() const { return lastName() == "--output" || lastName().starts_with("--save-"); }
    bool isInput() const;
    std::string lastName() const { return names.substr(names.rfind(',') + 1); }
};

using Options = std::vector<Option>;

/// What was given, by each option's last name. A malformed value is a UsageError.
class Arguments {
public:
    void set(const std::string& name, std::vector<std::string> values) { given_[name] = std::move(values); }

    bool has(const std::string& name) const { return given_.contains(name); }
    std::vector<std::string> list(const std::string& name) const;
    std::string text(const std::string& name, const std::string& fallback = "") const;
    std::optional<int64_t> integer(const std::string& name) const;
    std::optional<double> number(const std::string& name) const;
    std::optional<double> norm(const std::string& name) const;
    /// As `parseBytes` reads it.
    std::optional<int64_t> bytes(const std::string& name, int64_t bareUnit = 1, Kilo kilo = Kilo::Decimal) const;

private:
    std::map<std::string, std::vector<std::string>> given_;
};

/// Ends a command that has printed its result with status 3: an error in the model, or a difference.
struct Found : std::exception {};

/// One row of the command table. Each is defined in the file of its name.
struct Command {
    std::string name;
    std::string description;
    std::string example;
    Options options;
    void (*run)(Job& job, const Arguments& arguments);
};

Command inspectCommand();
Command structureCommand();
Command dumpCommand();
Command spectrumCommand();
Command vocabularyCommand();
Command tokenizeCommand();
Command convertCommand();
Command pruneCommand();
Command padCommand();
Command quantizeCommand();
Command calibrateCommand();
Command applyCommand();
Command doctorCommand();
Command checkCommand();
Command diffCommand();
Command historyCommand();
Command evalCommand();
Command experimentsCommand();
Command reportCommand();
Command generateCommand();
Command planCommand();
Command modelsCommand();

inline const Option pathOption{"PATH", "PATH", "A weight file, a folder, a name that `models` lists, or hf://ORG/NAME",
                               Option::Count::Required};
inline const Option tensorOption{"TENSOR", "NAME", "A name that `inspect` lists", Option::Count::Required};
inline const Option storedOption{"--stored", "",
                                 "Take tensors as the file holds them: codes and scales, not decoded weights"};
inline const Option jsonOption{"--json", "", "Print the result as JSON"};
inline const Option threadsOption{"--threads", "N", "Threads to compute on (default: all cores)"};
inline const Option deviceOption =
    Option{"--device", "DEVICE", "auto, cpu, cuda or cuda:N (default: auto)"}.offering({"auto", "cpu", "cuda"});
inline const Option forceOption{"--force", "", "Replace the output if it exists"};

} // namespace ws::cli

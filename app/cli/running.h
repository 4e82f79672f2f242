#pragma once

// What the commands that run a model share.

#include "command.h"

#include "edit/recipe.h"
#include "inference/inputs/examples.h"
#include "inference/settings.h"

namespace ws::cli {

Options runningOptions(const Options& own);
RunSettings runSettingsFrom(const Arguments& arguments);

inline const Option textOption{"--text", "FILE", "The text to predict (default: a short built-in one)"};
inline const Option tableOption{"--table", "FILE",
                                "Texts to classify or embed: CSV, TSV or JSON lines, with 'text' and perhaps 'label'"};
inline const Option imagesOption{"--images", "DIR",
                                 "Pictures to classify or embed, perhaps in a subfolder for each label"};
inline const Option contextOption{"--context", "N",
                                  "Tokens in each window (default: 512, or the model's own if shorter)"};

/// Fails unless the option for the data is the one that the model takes.
void requireFittingData(Job& job, const Arguments& arguments, const Model& model);
std::string textFrom(const Arguments& arguments);

/// Calls `use` with the examples that the options name, or else with the text.
template <typename Use>
void withSampleFrom(Job& job, const Arguments& arguments, const Model& model, const Use& use) {
    requireFittingData(job, arguments, model);
    if (arguments.has("--table")) {
        use(readTable(job, arguments.text("--table")));
    } else if (arguments.has("--images")) {
        use(readPictureFolder(job, arguments.text("--images")));
    } else {
        use(textFrom(arguments));
    }
}

/// The model after the recipe, whose warnings are logged.
Model editedBy(Job& job, const Model& source, const Recipe& recipe, const Arguments& arguments);

/// Adds the report's fields to a result.
void addRunJson(const RunReport& report, Json& result);
std::string runText(const RunReport& report);

} // namespace ws::cli

#pragma once

#include "base/json.h"
#include "edit/recipe_file.h"

namespace ws::cli {

/// Sends the log to standard error, with control characters escaped.
void logToStandardError();

void warnOfAll(const std::vector<std::string>& warnings);

/// Opens a model and logs its warnings.
ModelPtr openAndWarn(Job& job, const fs::path& path);

/// The file's recipe, with a warning if it was made for another model.
Recipe recipeFor(const Model& model, const RecipeFile& file);

/// Fails if standard output cannot take it, so that a script never gets half a result with status 0.
void print(std::string_view text);
void printJson(const Json& document);

/// Both are ASCII only, so that no name from a file can steer a terminal.
std::string indentedJson(const Json& document);
std::string compactJson(const Json& value);

class Table {
public:
    /// `alignments` has an 'l' or an 'r' for each column.
    Table(std::string alignments, const std::vector<std::string>& titles);

    void addRow(std::vector<std::string> cells);
    /// Those with nothing below their title.
    void dropEmptyColumns();
    /// A longer cell than `widestColumn` pushes on only its own row.
    std::string text(size_t widestColumn = 160) const;

private:
    std::string alignments_;
    std::vector<std::vector<std::string>> rows_;
};

} // namespace ws::cli

#include "base/error.h"
#include "base/json.h"
#include "base/system.h"
#include "base/text.h"
#include "inference/engine/engine.h"
#include "inference/inputs/examples.h"
#include "tokenizer/sources.h"
#include "tokenizer/texts.h"

namespace ws {
namespace {

std::string_view trimmed(std::string_view text) {
    constexpr std::string_view spaces = " \t\n";
    text.remove_prefix(std::min(text.find_first_not_of(spaces), text.size()));
    return text.substr(0, text.find_last_not_of(spaces) + 1);
}

/// Where the text and the label are among a table's columns, or a JSON object's keys.
struct Columns {
    std::vector<size_t> texts;
    std::vector<size_t> labels;
    bool hasPairs = false;

    explicit Columns(const std::vector<std::string>& names) {
        for (size_t column = 0; column < names.size(); ++column) {
            const std::string name = lowerCase(trimmed(names[column]));
            if (isOneOf(name, {"text", "sentence"})) {
                texts.push_back(column);
            } else if (isOneOf(name, {"label", "labels"})) {
                labels.push_back(column);
            }
            hasPairs = hasPairs || isOneOf(name, {"text_pair", "question", "sentence2", "text_b"});
        }
    }

    void requireSound(const fs::path& path, int64_t line, const std::vector<std::string>& names) const {
        if (hasPairs) {
            failAt(path, "it holds pairs of texts, which are not implemented; give one text in each row.");
        }
        if (texts.empty()) {
            failAt(path, "line {} names no column 'text' or 'sentence', but {}; give the texts' column that name.",
                   line, asUtf8(listSome(names).substr(0, 200)));
        }
        if (texts.size() > 1 || labels.size() > 1) {
            failAt(path, "line {} names two columns for the {}; rename one.", line,
                   texts.size() > 1 ? "text" : "label");
        }
    }
};

struct Row {
    int64_t line;
    std::vector<std::string> cells{};
};

/// The rows that are not empty, up to any quotation mark that is out of place.
class Rows {
public:
    std::vector<Row> rows;
    bool isSound;

    Rows(const WsInputApi& api, std::string_view text, int64_t firstLine, char delimiter, char quote)
        : open_{firstLine}, line_(firstLine) {
        const WsCellSink sink{this,
                              [](void* self, const char* cell, int64_t bytes) {
                                  return guarded(self, [&](Rows& all) { all.add({cell, static_cast<size_t>(bytes)}); });
                              },
                              [](void* self) { return guarded(self, [](Rows& all) { all.endRow(); }); }};
        // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size goes with it.
        isSound = api.readCells(text.data(), std::ssize(text), delimiter, quote, &sink);
        if (failure_) {
            std::rethrow_exception(failure_);
        }
    }

    int64_t lastLine() const { return open_.line; }

    /// The first that lacks a cell, or has something beyond the header's. Null if there is none.
    const Row* firstRagged() const {
        const auto found = std::ranges::find_if(rows, [&](const Row& row) {
            const std::vector<std::string>& header = rows.front().cells;
            return row.cells.size() < filled(header) || filled(row.cells) > header.size();
        });
        return found != rows.end() ? &*found : nullptr;
    }

private:
    static size_t filled(const std::vector<std::string>& cells) {
        const auto holdsText = [](const std::string& cell) { return !trimmed(cell).empty(); };
        return static_cast<size_t>(cells.rend() - std::find_if(cells.rbegin(), cells.rend(), holdsText));
    }

    /// No exception may cross the module.
    template <typename Work>
    static bool guarded(void* context, const Work& work) {
        Rows& self = *static_cast<Rows*>(context);
        try {
            work(self);
        } catch (...) {
            self.failure_ = std::current_exception();
        }
        return !self.failure_;
    }

    void add(std::string_view cell) {
        open_.cells.emplace_back(cell);
        line_ += std::ranges::count(cell, '\n');
    }

    void endRow() {
        if (Row row = std::exchange(open_, {++line_}); filled(row.cells) > 0) {
            rows.push_back(std::move(row));
        }
    }

    Row open_;
    int64_t line_;
    std::exception_ptr failure_;
};

struct Header {
    std::string_view text; ///< From the header on
    int64_t line;
    char delimiter;
};

/// The first line that names the texts' column, since a title may stand above it. Failing that, the first of all.
Header findHeader(const WsInputApi& api, std::string_view text, const fs::path& path) {
    constexpr int64_t mostLines = 20;
    Header widest{text, 1, ','};
    size_t mostCells = 0;
    for (int64_t number = 1; number <= mostLines && !text.empty(); ++number) {
        const std::string_view rest = text;
        const std::string_view line = takeLine(text);
        for (const char delimiter :
             std::string_view(lowerCase(path.extension().string()) == ".tsv" ? "\t,;|" : ",;\t|")) {
            for (const Row& row : Rows(api, line, number, delimiter, '"').rows) {
                if (!Columns(row.cells).texts.empty()) {
                    return {rest, number, delimiter};
                }
                if (number == 1 && row.cells.size() > mostCells) {
                    mostCells = row.cells.size();
                    widest.delimiter = delimiter;
                }
            }
        }
    }
    return widest;
}

/// Some tables, such as GLUE's, quote nothing and have quotation marks in their texts.
std::vector<Row> rowsUnder(const WsInputApi& api, const Header& header, const fs::path& path) {
    Rows quoted(api, header.text, header.line, header.delimiter, '"');
    const bool isWhole = quoted.isSound && quoted.firstRagged() == nullptr;
    if (!isWhole || header.delimiter == '\t') {
        Rows literal(api, header.text, header.line, header.delimiter, '\0');
        const auto quotesACell = [](const Row& row) {
            return std::ranges::any_of(row.cells, [](const std::string& cell) { return cell.starts_with('"'); });
        };
        const bool isPlausible = !literal.rows.empty() && literal.firstRagged() == nullptr &&
                                 (header.delimiter == '\t' ? !quotesACell(literal.rows.front())
                                                           : std::ranges::none_of(literal.rows, quotesACell));
        // Two stray marks may look like one quoted cell that takes in the rows between them.
        if (isPlausible &&
            (!isWhole || (literal.rows.size() > quoted.rows.size() && literal.rows[0].cells.size() > 1))) {
            return std::move(literal.rows);
        }
    }
    if (!quoted.rows.empty()) {
        Columns(quoted.rows[0].cells).requireSound(path, quoted.rows[0].line, quoted.rows[0].cells);
    }
    if (const Row* row = quoted.firstRagged()) {
        failAt(path, "line {} has {}, and the header {}; put a text that holds the separator in quotation marks.",
               row->line, countOf(std::ssize(row->cells), "cell"), quoted.rows.front().cells.size());
    }
    if (!quoted.isSound) {
        failAt(path,
               "the row at line {} has a quotation mark out of place; quote the whole cell, and double the marks "
               "within it.",
               quoted.lastLine());
    }
    return std::move(quoted.rows);
}

std::vector<Example> readDelimited(std::string_view text, const fs::path& path) {
    const WsInputApi& api = Engine(moduleFolder()).inputs();
    std::vector<Row> rows = rowsUnder(api, findHeader(api, text, path), path);
    if (rows.empty()) {
        return {};
    }
    const Columns columns(rows.front().cells);
    columns.requireSound(path, rows.front().line, rows.front().cells);
    std::vector<Example> items;
    for (Row& row : std::span(rows).subspan(1)) {
        items.push_back({std::move(row.cells[columns.texts.front()]),
                         std::string(columns.labels.empty() ? "" : trimmed(row.cells[columns.labels.front()])),
                         row.line});
    }
    return items;
}

Example exampleOfObject(const SortedJson& object, int64_t line, const fs::path& path) {
    std::vector<std::string> names;
    for (const auto& item : object.items()) {
        names.push_back(item.key());
    }
    const Columns columns(names);
    columns.requireSound(path, line, names);
    const SortedJson label = columns.labels.empty() ? SortedJson() : object[names[columns.labels.front()]];
    return {asText(&object[names[columns.texts.front()]]),
            label.is_null() || label.is_string() ? std::string(trimmed(asText(&label))) : label.dump(), line};
}

std::vector<Example> readJsonLines(const Job& job, std::string_view text, const fs::path& path) {
    std::vector<Example> items;
    for (int64_t number = 1; !text.empty(); ++number) {
        job.throwIfCancelled();
        if (const std::string_view line = trimmed(takeLine(text)); !line.empty()) {
            items.push_back(
                exampleOfObject(parseJsonObject<SortedJson>(line, path, fmt::format("line {}", number)), number, path));
        }
    }
    return items;
}

} // namespace

Examples readTable(const Job& job, const fs::path& path) {
    const std::string text = readProse(path);
    if (trimmed(text).starts_with('[') && trimmed(trimmed(text).substr(1)).starts_with('{')) {
        failAt(path, "it is one JSON array; save it as JSON lines, with an object on each line.");
    }
    Examples examples{ExampleKind::Texts, path,
                      trimmed(text).starts_with('{') ? readJsonLines(job, text, path) : readDelimited(text, path),
                      makeKey("table", text)};
    if (examples.items.empty()) {
        failAt(path, "it has no rows; give a header, and then a row for each text.");
    }
    // Test sets whose labels are withheld have -1 throughout.
    const bool hasLabels = std::ranges::any_of(
        examples.items, [](const Example& example) { return !isOneOf(example.label, {"", "-1", "-1.0", "-1,0"}); });
    for (Example& example : examples.items) {
        if (trimmed(example.input).empty() || (hasLabels && example.label.empty())) {
            failAt(path, "line {} has no {}; fill it in, or delete the row.", example.line,
                   trimmed(example.input).empty() ? "text" : "label, though others do");
        }
        example.label.resize(hasLabels ? example.label.size() : 0);
    }
    return examples;
}

} // namespace ws

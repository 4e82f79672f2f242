#include "output.h"

#include "progress.h"

#include "base/text.h"
#include "base/unicode.h"
#include "formats/stores/stores.h"

#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>

#include <cstdio>

namespace ws::cli {
namespace {

class StandardErrorSink final : public spdlog::sinks::base_sink<std::mutex> {
protected:
    void sink_it_(const spdlog::details::log_msg& message) override {
        const char* label = message.level >= spdlog::level::err    ? "error"
                            : message.level == spdlog::level::warn ? "warning"
                                                                   : "note";
        const std::string line =
            fmt::format("{}: {}\n", label, printable(withHubName({message.payload.data(), message.payload.size()})));
        const auto aside = ProgressBar::stepAside();
        std::fputs(line.c_str(), stderr);
    }

    void flush_() override {}
};

} // namespace

void logToStandardError() {
    spdlog::set_default_logger(std::make_shared<spdlog::logger>("", std::make_shared<StandardErrorSink>()));
}

void warnOfAll(const std::vector<std::string>& warnings) {
    for (const std::string& warning : warnings) {
        spdlog::warn("{}", warning);
    }
}

Recipe recipeFor(const Model& model, const RecipeFile& file) {
    if (const std::string doubt = file.origin ? file.origin->doubtAbout(model) : ""; !doubt.empty()) {
        spdlog::warn("{}", doubt);
    }
    return file.recipe;
}

ModelPtr openAndWarn(Job& job, const fs::path& path) {
    ModelPtr model = openModel(job, path);
    warnOfAll(model->container.warnings);
    return model;
}

void print(std::string_view text) {
    const auto aside = ProgressBar::stepAside();
    if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
        fail("Standard output cannot be written ({}); send it somewhere else.", lastSystemError());
    }
}

void printJson(const Json& document) {
    print(indentedJson(document) + "\n");
}

std::string indentedJson(const Json& document) {
    return document.dump(2, ' ', true, Json::error_handler_t::replace);
}

std::string compactJson(const Json& value) {
    return value.dump(-1, ' ', true, Json::error_handler_t::replace);
}

Table::Table(std::string alignments, const std::vector<std::string>& titles)
    : alignments_(std::move(alignments)), rows_{titles} {}

void Table::addRow(std::vector<std::string> cells) {
    std::ranges::transform(cells, cells.begin(), printable);
    rows_.push_back(std::move(cells));
}

void Table::dropEmptyColumns() {
    for (size_t column = alignments_.size(); column-- > 0;) {
        const auto isFilled = [&](const auto& row) { return column < row.size() && !row[column].empty(); };
        if (std::any_of(rows_.begin() + 1, rows_.end(), isFilled)) {
            continue;
        }
        alignments_.erase(column, 1);
        for (auto& row : rows_) {
            if (column < row.size()) {
                row.erase(row.begin() + static_cast<ptrdiff_t>(column));
            }
        }
    }
}

std::string Table::text(size_t widestColumn) const {
    std::vector<size_t> widths(alignments_.size());
    for (const auto& row : rows_) {
        for (size_t column = 0; column < row.size(); ++column) {
            widths[column] = std::max(widths[column], std::min(characterCount(row[column]), widestColumn));
        }
    }
    std::string text;
    for (const auto& row : rows_) {
        for (size_t column = 0; column < row.size(); ++column) {
            const size_t gap = std::max(widths[column], characterCount(row[column])) - characterCount(row[column]);
            const bool toRight = alignments_[column] == 'r';
            text.append(toRight ? gap : 0, ' ').append(row[column]).append(toRight ? 2 : gap + 2, ' ');
        }
        text.erase(text.find_last_not_of(' ') + 1).push_back('\n');
    }
    return text;
}

} // namespace ws::cli

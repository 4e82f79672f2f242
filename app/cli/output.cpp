#include "output.h"

#include "base/text.h"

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
            fmt::format("{}: {}\n", label, printable({message.payload.data(), message.payload.size()}));
        std::fputs(line.c_str(), stderr);
    }

    void flush_() override {}
};

size_t characterCount(std::string_view utf8) {
    return static_cast<size_t>(std::ranges::count_if(utf8, [](char byte) { return (byte & 0xC0) != 0x80; }));
}

} // namespace

void logToStandardError() {
    spdlog::set_default_logger(std::make_shared<spdlog::logger>("", std::make_shared<StandardErrorSink>()));
}

ModelPtr openAndWarn(Job& job, const fs::path& path) {
    ModelPtr model = openModel(job, path);
    for (const std::string& warning : model->container.warnings) {
        spdlog::warn("{}", warning);
    }
    return model;
}

void print(std::string_view text) {
    if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
        fail("Standard output cannot be written ({}); send it somewhere else.", lastSystemError());
    }
}

void printJson(const Json& document) {
    // ASCII only, so that no name from a file can steer a terminal.
    print(document.dump(2, ' ', true, Json::error_handler_t::replace) + "\n");
}

Table::Table(std::string alignments, const std::vector<std::string>& titles)
    : alignments_(std::move(alignments)), rows_{titles} {}

void Table::addRow(const std::vector<std::string>& cells) {
    std::ranges::transform(cells, std::back_inserter(rows_.emplace_back()), printable);
}

std::string Table::text() const {
    std::vector<size_t> widths(alignments_.size());
    for (const auto& row : rows_) {
        for (size_t column = 0; column < row.size(); ++column) {
            widths[column] = std::max(widths[column], characterCount(row[column]));
        }
    }
    std::string text;
    for (const auto& row : rows_) {
        for (size_t column = 0; column < row.size(); ++column) {
            const std::string gap(widths[column] - characterCount(row[column]), ' ');
            text += (alignments_[column] == 'r' ? gap + row[column] : row[column] + gap) + "  ";
        }
        text.erase(text.find_last_not_of(' ') + 1).push_back('\n');
    }
    return text;
}

} // namespace ws::cli

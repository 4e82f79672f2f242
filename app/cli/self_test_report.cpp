#include "self_test_report.h"

#include "output.h"

#include "base/text.h"

namespace ws::cli {

Json selfTestJson(const std::vector<BackendTest>& tests) {
    Json backends = Json::array();
    for (const BackendTest& test : tests) {
        Json types = Json::array();
        for (const BackendTest::Row& row : test.rows) {
            types.push_back({{"type", row.codec},
                             {"cases", row.comparison.cases},
                             {"differences", row.comparison.differences},
                             {"values_per_second", row.valuesPerSecond}});
        }
        backends.push_back({{"device", test.device},
                            {"name", test.name},
                            {"passed", test.passed()},
                            {"failure", test.failure.empty() ? Json() : Json(test.failure)},
                            {"types", std::move(types)}});
    }
    return backends;
}

std::string selfTestText(const std::vector<BackendTest>& tests, int threads) {
    std::vector<std::string> headings{"Type"};
    std::ranges::transform(tests, std::back_inserter(headings), &BackendTest::device);
    Table table("l" + std::string(tests.size(), 'r'), headings);
    for (size_t index = 0; index < codecs().size(); ++index) {
        std::vector<std::string> cells{codecs()[index].name};
        std::ranges::transform(tests, std::back_inserter(cells), [&](const BackendTest& test) -> std::string {
            return index >= test.rows.size() ? "-"
                   : !test.rows[index].comparison.differences.empty()
                       ? "wrong"
                       : formatCount(std::llround(test.rows[index].valuesPerSecond / 1e6));
        });
        table.addRow(cells);
    }
    std::string text = fmt::format("\nMillions of bfloat16 values a second, on {}, with copies and the error\n{}\n",
                                   countOf(threads, "thread"), table.text());
    for (const BackendTest& test : tests) {
        int cases = 0;
        std::vector<std::string> differences;
        for (const BackendTest::Row& row : test.rows) {
            cases += row.comparison.cases;
            std::ranges::copy(row.comparison.differences, std::back_inserter(differences));
        }
        const std::string verdict = !test.failure.empty() ? "not tested to the end, because " + test.failure
                                    : test.passed()       ? fmt::format("equals the reference in all {} cases", cases)
                                                    : fmt::format("differs from the reference in {} of {} cases: {}",
                                                                  differences.size(), cases, listSome(differences));
        text += printable(fmt::format("{} ({}): {}", test.device, test.name, verdict)) + "\n";
    }
    return text;
}

} // namespace ws::cli

#include "model_report.h"

#include "output.h"

#include "base/unicode.h"
#include "formats/pytorch/saved_values.h"
#include "model/counts.h"

#include <fmt/compile.h>
#include <fmt/ranges.h>

namespace ws::cli {
namespace {

constexpr std::array groupings{std::pair{Grouping::Role, "role"}, std::pair{Grouping::Part, "part"},
                               std::pair{Grouping::Type, "type"}, std::pair{Grouping::Module, "module"}};

std::array<double, 4> momentsOf(const Statistics& statistics) {
    return {statistics.min, statistics.max, statistics.mean, statistics.deviation};
}

double storedBitsOf(const Weight& weight) {
    return bitsPerWeight(weight.storedBytes(), weight.values->elements());
}

Json toJson(const std::optional<Statistics>& found) {
    if (!found) {
        return nullptr;
    }
    const auto moment = [&](double value) { return found->finite > 0 ? Json(value) : Json(); };
    return {{"min", moment(found->min)},       {"max", moment(found->max)}, {"mean", moment(found->mean)},
            {"std", moment(found->deviation)}, {"zeros", found->zeros},     {"nans", found->nans},
            {"infs", found->infinities}};
}

std::string jsonString(const std::string& text) {
    const bool isPlain =
        std::ranges::all_of(text, [](char c) { return c >= ' ' && c < '\x7f' && c != '"' && c != '\\'; });
    return isPlain ? '"' + text + '"' : compactJson(text);
}

/// Written directly, since a document of a hundred thousand objects takes longer to build than the model to open.
void appendJson(fmt::memory_buffer& out, const Weight& weight, const std::optional<Statistics>* statistics) {
    fmt::format_to(
        fmt::appender(out),
        FMT_COMPILE(R"({{"name": {}, "shape": [{}], "dtype": {}, "bytes": {}, "bits": {}, "role": "{}", "nested": {})"
                    R"(, "part": "{}", "part_inferred": {})"),
        jsonString(weight.name), fmt::join(weight.values->shape(), ", "), jsonString(weight.typeName()),
        weight.storedBytes(), storedBitsOf(weight), roleName(weight.role), weight.isNested(), nameOfPart(weight.part),
        !weight.part.isKnown);
    const auto add = [&](const char* key, const Json& value) {
        fmt::format_to(fmt::appender(out), R"(, "{}": {})", key, compactJson(value));
    };
    if (weight.encoding && !weight.isQuantized()) {
        add("layout", weight.encoding->type);
    }
    if (weight.isNested()) {
        add("components", weight.encoding->components);
    }
    if (!weight.values->whyUnreadable().empty()) {
        add("undecoded", weight.values->whyUnreadable());
    }
    if (!weight.tiedTo.empty()) {
        add("tied_to", weight.tiedTo);
    }
    if (statistics != nullptr) {
        add("stats", toJson(*statistics));
    }
    out.push_back('}');
}

Json countsJson(const Model& model) {
    const ParameterCounts counts = countParameters(model);
    Json json{{"total", counts.total},
              {"active", counts.active ? Json(*counts.active) : Json()},
              {"trainable", counts.trainable},
              {"trainable_percent", counts.trainablePercent()},
              {"trainable_basis", counts.trainableBasis},
              {"exact", model.countsAreExact()}};
    for (const auto& [grouping, name] : groupings) {
        Json& shares = json[fmt::format("by_{}", name)] = Json::array();
        for (const Share& share : breakDown(model, grouping)) {
            shares.push_back({{"name", share.name},
                              {"tensors", share.tensors},
                              {"parameters", share.parameters},
                              {"trainable", share.trainable},
                              {"bytes", share.bytes}});
        }
    }
    return json;
}

SortedJson metadataJson(const Container& container) {
    SortedJson json(container.metadata);
    for (const Property& property : container.properties) {
        json[property.key] = property.whole ? property.whole() : property.value;
    }
    return json;
}

/// One that cannot be read gives the reason, and leaves the rest of the report standing.
Json valueOrProblem(const Property& saved) {
    try {
        return wholeSavedValue(saved);
    } catch (const Error& error) {
        return asUtf8(fmt::format("<not read: {}>", error.what()));
    }
}

Json savedValuesJson(const Container& container) {
    Json::object_t members;
    for (const Property& saved : container.savedValues) {
        members.emplace_back(saved.key, valueOrProblem(saved));
    }
    return members;
}

std::string metadataText(const Container& container) {
    constexpr size_t longestValue = 100;
    Table table("ll", {"Key", "Value"});
    const auto add = [&](const std::string& key, const std::string& value, const std::string& remark) {
        const size_t end = startOfCharacter(value, longestValue);
        table.addRow({key, value.substr(0, end) + (end < value.size() ? "…" : "") + remark});
    };
    for (const auto& [key, value] : container.metadata) {
        add(key, value, "");
    }
    for (const Property& property : container.properties) {
        add(property.key, property.value.is_string() ? property.value.get<std::string>() : property.value.dump(),
            property.whole ? fmt::format(" of {}", countOf(property.length, "item")) : "");
    }
    for (const Property& saved : container.savedValues) {
        const Json value = valueOrProblem(saved);
        const std::string text = value.is_string() ? value.get<std::string>() : value.dump();
        const bool isCut = value.is_array() && text.size() > longestValue;
        add(saved.key, text, isCut ? " of " + countOf(saved.whole ? std::ssize(value) : saved.length, "item") : "");
    }
    return table.text() + "\n";
}

std::string sharesText(const Model& model, int64_t total) {
    constexpr size_t mostRows = 24;
    Table table("lrrrr", {"", "Parameters", "Share", "Size", "Bits"});
    for (const auto& [grouping, name] : groupings) {
        std::vector<Share> shares = breakDown(model, grouping);
        table.addRow({fmt::format("By {}", name)});
        for (const Share& share : std::span(shares).first(std::min(shares.size(), mostRows))) {
            table.addRow({"  " + share.name, formatCount(share.parameters), formatPercent(share.parameters, total),
                          formatBytes(share.bytes),
                          fmt::format("{:.2f}", bitsPerWeight(share.bytes, share.parameters))});
        }
        if (shares.size() > mostRows) {
            table.addRow({fmt::format("  and {} more", shares.size() - mostRows)});
        }
    }
    return table.text();
}

std::string remarkOn(const Weight& weight) {
    return !weight.tiedTo.empty()                     ? " (tied)"
           : !weight.values->whyUnreadable().empty()  ? " (not decoded)"
           : weight.encoding && !weight.isQuantized() ? fmt::format(" ({})", weight.encoding->type)
                                                      : "";
}

} // namespace

std::string ModelReport::jsonOpening() const {
    // Without its closing brace, so that the rest can follow.
    std::string out = indentedJson({{"format", counted->container.format->name}, {"parameters", countsJson(*counted)}});
    out.replace(out.rfind('\n'), std::string::npos, ",\n");
    if (withMetadata) {
        out +=
            "  \"metadata\": " + metadataJson(counted->container).dump(-1, ' ', true, Json::error_handler_t::replace) +
            ",\n";
        out += "  \"saved_values\": " + compactJson(savedValuesJson(counted->container)) + ",\n";
    }
    return out + "  \"tensors\": [";
}

std::vector<std::string> ModelReport::json(const Job& job) const {
    constexpr size_t tensorsInPiece = 2048;
    const size_t count = listed->weights.size();
    std::vector<std::string> pieces(1 + (count + tensorsInPiece - 1) / tensorsInPiece);
    job.forEach(std::ssize(pieces), [&](int64_t number) {
        const auto piece = static_cast<size_t>(number);
        if (piece == 0) {
            pieces[piece] = jsonOpening();
            return;
        }
        fmt::memory_buffer out;
        for (size_t index = (piece - 1) * tensorsInPiece; index < std::min(count, piece * tensorsInPiece); ++index) {
            out.append(std::string_view(index == 0 ? "\n    " : ",\n    "));
            appendJson(out, listed->weights[index], statistics.empty() ? nullptr : &statistics[index]);
        }
        pieces[piece] = fmt::to_string(out);
    });
    pieces.emplace_back("\n  ]\n}\n");
    return pieces;
}

std::string ModelReport::text() const {
    std::vector<std::string> titles{"Tensor", "Shape", "Type", "Role", "Part", "Size"};
    if (!statistics.empty()) {
        titles.insert(titles.end(), {"Min", "Max", "Mean", "Std", "Zeros", "NaN", "Inf"});
    }
    Table table("lllllrrrrrrrr", titles);
    for (size_t index = 0; index < listed->weights.size(); ++index) {
        const Weight& weight = listed->weights[index];
        std::vector<std::string> row{weight.name,
                                     formatShape(weight.values->shape()),
                                     weight.typeName(),
                                     std::string(roleName(weight.role)) + remarkOn(weight),
                                     nameOfPart(weight.part),
                                     formatBytes(weight.storedBytes())};
        if (const std::optional<Statistics> found = statistics.empty() ? std::nullopt : statistics[index]) {
            for (const double moment : momentsOf(*found)) {
                row.push_back(found->finite > 0 ? fmt::format("{:.4g}", moment) : "-");
            }
            row.insert(row.end(),
                       {formatCount(found->zeros), formatCount(found->nans), formatCount(found->infinities)});
        }
        table.addRow(std::move(row));
    }
    const ParameterCounts counts = countParameters(*counted);
    const std::string basis = counts.trainableBasis == "flags" ? "as the file marks them"
                              : counts.trainableBasis == "adapter"
                                  ? fmt::format("{:.4f}%, the adapter", counts.trainablePercent())
                                  : "assumed: the file does not say";
    const std::string active = counts.active == counts.total ? ""
                               : counts.active ? fmt::format("Active      {} (with the experts that a token uses)\n",
                                                             formatCount(*counts.active))
                                               : "Active      unknown (nothing states how many experts a token uses)\n";
    return (withMetadata ? metadataText(counted->container) : "") + table.text() +
           fmt::format("\n{}\n{} in {} of {}\nParameters  {}{}\n{}Trainable   {} ({})\n",
                       sharesText(*counted, counts.total), countOf(std::ssize(listed->weights), "tensor"),
                       formatBytes(weightFileBytes(*counted)), counted->container.format->name,
                       formatCount(counts.total), counted->countsAreExact() ? "" : " (not exact: see the warning)",
                       active, formatCount(counts.trainable), basis);
}

std::string ModelReport::csv() const {
    std::string out = "name,shape,dtype,role,parameters,bytes,bits";
    out += statistics.empty() ? ",part\r\n" : ",min,max,mean,std,zeros,nans,infs,part\r\n";
    for (size_t index = 0; index < listed->weights.size(); ++index) {
        const Weight& weight = listed->weights[index];
        out += fmt::format(R"({},"[{}]",{},{},{},{},{})", csvCell(weight.name), fmt::join(weight.values->shape(), ", "),
                           csvCell(weight.typeName()), roleName(weight.role), parametersIn(weight),
                           weight.storedBytes(), storedBitsOf(weight));
        if (const std::optional<Statistics> found = statistics.empty() ? std::nullopt : statistics[index]) {
            out += found->finite > 0 ? fmt::format(",{}", fmt::join(momentsOf(*found), ",")) : ",,,,";
            out += fmt::format(",{},{},{}", found->zeros, found->nans, found->infinities);
        } else if (!statistics.empty()) {
            out += ",,,,,,,";
        }
        out += fmt::format(",{}\r\n", nameOfPart(weight.part));
    }
    return out;
}

} // namespace ws::cli

#include "tokenizer/json_steps.h"

#include "base/error.h"
#include "base/text.h"

namespace ws {

Json pipelineOf(simdjson::dom::object object) {
    Json pipeline = Json::object();
    for (const auto [key, value] : object) {
        if (simdjson::dom::object model; key == "model" && value.get(model) == simdjson::SUCCESS) {
            pipeline["model"] = pipelineOf(model);
        } else if (!isOneOf(key, {"vocab", "merges"})) {
            pipeline[std::string(key)] = Json::parse(simdjson::minify(value));
        }
    }
    return pipeline;
}

Merge mergeOf(simdjson::dom::element element, const std::filesystem::path& path) {
    Merge merge;
    if (std::string_view text; element.get(text) == simdjson::SUCCESS && contains(text, " ")) {
        merge = {text.substr(0, text.find(' ')), text.substr(text.find(' ') + 1)};
    } else if (element.at(0).get(merge.first) != simdjson::SUCCESS ||
               element.at(1).get(merge.second) != simdjson::SUCCESS) {
        failDamaged(path, "a merge is not a pair of tokens");
    }
    return merge;
}

std::string typeOf(const Json& step) {
    return asText(member(step, "type"));
}

std::vector<Json> stepsOf(const Json& stage, const char* listKey) {
    const Json* list = member(stage, listKey);
    if (typeOf(stage) != "Sequence" || list == nullptr || !list->is_array()) {
        return stage.is_null() ? std::vector<Json>() : std::vector<Json>(1, stage);
    }
    std::vector<Json> steps;
    for (const Json& inner : *list) {
        std::ranges::move(stepsOf(inner, listKey), std::back_inserter(steps));
    }
    return steps;
}

Json at(const Json& object, const char* key) {
    const Json* value = member(object, key);
    return value != nullptr ? *value : Json();
}

std::string shownSteps(const Json& steps) {
    constexpr size_t longestShown = 400;
    const std::string text = steps.dump(-1, ' ', true);
    return text.substr(0, longestShown) + (text.size() > longestShown ? "..." : "");
}

std::string_view unsupportedBpeSetting(const Json& model) {
    for (const char* key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
        if (const Json value = at(model, key); !value.is_null() && value != 0 && value != Json("")) {
            return key;
        }
    }
    return {};
}

} // namespace ws

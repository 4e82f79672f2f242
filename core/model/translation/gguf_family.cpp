#include "model/translation/gguf_family.h"

#include "formats/gguf/reader.h"

namespace ws {
namespace {

int64_t architectureSize(const Container& container, const std::string& key) {
    return asSize(ggufValue(container, asText(ggufValue(container, "general.architecture")) + "." + key)).value_or(0);
}

} // namespace

const Family& ggufFamilyOf(const Container& container) {
    const Family& family = familyOfGguf(asText(ggufValue(container, "general.architecture")));
    for (const auto& [key, type] : family.fact("/gguf/variants").items()) {
        if (architectureSize(container, key) > 0) {
            return familyOf(asText(&type));
        }
    }
    return family;
}

int64_t firstGgufDraftLayer(const Container& container) {
    const int64_t drafts = architectureSize(container, "nextn_predict_layers");
    const int64_t layers = architectureSize(container, "block_count");
    return drafts > 0 && drafts < layers ? layers - drafts : INT64_MAX;
}

} // namespace ws

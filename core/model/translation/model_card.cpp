#include "model/translation/model_card.h"

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "tokenizer/sources.h"
#include "tokenizer/spaces.h"

#include <yaml.h>

namespace ws {
namespace {

std::string frontMatterOf(std::string_view text) {
    text.remove_prefix(text.starts_with(byteOrderMark) ? byteOrderMark.size() : 0);
    std::string matter;
    if (takeLine(text) != "---") {
        return matter;
    }
    for (std::string_view line; !text.empty() && (line = takeLine(text)) != "---";) {
        // Some published cards indent with tabs, which YAML forbids.
        matter.append(replaceAll(line, "\t", "  ")).append("\n");
    }
    return matter;
}

/// Null unless it is a scalar with a value.
Json yamlText(const yaml_node_t& node) {
    if (node.type != YAML_SCALAR_NODE) {
        return {};
    }
    const std::string text(reinterpret_cast<const char*>(node.data.scalar.value), node.data.scalar.length);
    return text.empty() || (node.data.scalar.style == YAML_PLAIN_SCALAR_STYLE && isOneOf(text, {"null", "~"}))
               ? Json()
               : Json(text);
}

/// Only texts and lists of texts, so aliases cannot make it recurse.
Json yamlValue(yaml_document_t& document, const yaml_node_t& node) {
    if (node.type != YAML_SEQUENCE_NODE) {
        return yamlText(node);
    }
    Json items = Json::array();
    for (const yaml_node_item_t item : std::span(node.data.sequence.items.start, node.data.sequence.items.top)) {
        if (Json text = yamlText(*yaml_document_get_node(&document, item)); !text.is_null()) {
            items.push_back(std::move(text));
        }
    }
    return items;
}

} // namespace

Json readModelCard(const fs::path& folder) {
    Json card = Json::object();
    const std::string matter = isFile(folder / "README.md") ? frontMatterOf(readTextFile(folder / "README.md")) : "";
    yaml_parser_t parser;
    yaml_document_t document;
    yaml_parser_initialize(&parser);
    yaml_parser_set_input_string(&parser, reinterpret_cast<const unsigned char*>(matter.data()), matter.size());
    const bool isValid = yaml_parser_load(&parser, &document) != 0;
    yaml_parser_delete(&parser);
    if (!isValid) {
        return card;
    }
    const std::unique_ptr<yaml_document_t, decltype(&yaml_document_delete)> owner(&document, yaml_document_delete);
    const yaml_node_t* root = yaml_document_get_root_node(&document);
    if (root == nullptr || root->type != YAML_MAPPING_NODE) {
        return card;
    }
    for (const yaml_node_pair_t pair : std::span(root->data.mapping.pairs.start, root->data.mapping.pairs.top)) {
        const Json key = yamlText(*yaml_document_get_node(&document, pair.key));
        card[asText(&key)] = yamlValue(document, *yaml_document_get_node(&document, pair.value));
    }
    return card;
}

} // namespace ws

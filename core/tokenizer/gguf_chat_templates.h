#pragma once

#include "formats/gguf/writer.h"

namespace ws {

bool isChatTemplateFile(std::string_view name);

/// Sets tokenizer.chat_template and its named siblings from a folder's files.
void setChatTemplates(GgufKeys& keys, const Container& folder);

/// A GGUF's chat templates as tokenizer_config.json holds them: null, one text, or a list of named ones.
Json ggufChatTemplates(const Container& container);

} // namespace ws

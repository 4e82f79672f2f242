#pragma once

// A pipeline of diffusers or of sentence-transformers keeps models in subfolders. It is opened as one model, in which
// each weight's name starts with its subfolder's.

#include "model/model.h"

namespace ws {

/// The model without weights that a pipeline starts as, if `path` is one whose weights are all in subfolders.
std::optional<Model> emptyPipelineAt(const fs::path& path);

/// Adds the weights of the subfolders that its folder lists, each opened by `open` as a model of its own.
void addComponents(Model& model, const std::function<Model(const fs::path&)>& open);

/// One of them by itself, with its weights' positions in the whole. They keep their ids.
std::pair<Model, std::vector<size_t>> componentAlone(const Model& pipeline, const std::string& folder);
/// Puts it back after an edit.
void replaceComponent(Model& pipeline, const std::string& folder, const Model& component,
                      const std::vector<size_t>& positions);

} // namespace ws

#pragma once

// How each library loads a folder. They give no line unless it is known to load this model.

#include "export/loading.h"

namespace ws {

/// With vLLM's line, where that loads it too.
std::vector<LoadingLine> transformersLines(const Model& model, const fs::path& output);
std::vector<LoadingLine> peftLines(const Model& model, const fs::path& output);
std::vector<LoadingLine> sentenceTransformersLines(const Model& model, const fs::path& output);
std::vector<LoadingLine> diffusersLines(const Model& model, const fs::path& output);
/// For a model whose tensors have other shapes than its config gives: it builds the model, and puts them in.
std::vector<LoadingLine> ownShapeLines(const ExportPlan& plan, const fs::path& output);
std::vector<LoadingLine> pipelineLines(const Model& model, const fs::path& output);
std::vector<LoadingLine> mlxLines(const Model& model, const fs::path& output);
std::vector<LoadingLine> timmLines(const Model& model, const fs::path& output);

} // namespace ws

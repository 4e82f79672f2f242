#include "edit/quantize/importance.h"

#include "formats/gguf/reader.h"

#include <numeric>

namespace ws {
namespace {

/// Even importance counts as much as this many tokens.
constexpr double priorTokens = 32;
/// For files that do not count them.
constexpr float assumedExpertTokens = 256;
constexpr float assumedTokens = 16384;

/// Converters differ in which of these they fuse.
const std::vector<std::vector<std::string_view>> sameInputs{
    {".attn_qkv.", ".attn_q.", ".attn_k.", ".attn_v."},
    {".ffn_gate_up_exps.", ".ffn_up_exps.", ".ffn_gate_exps."},
};

int64_t matricesIn(const Shape& shape) {
    return shape.size() > 2 ? elementCount({shape.begin(), shape.end() - 2}) : 1;
}

/// Leaves the largest at 1.
void evenOut(std::span<float> sums, float tokens) {
    // The median, since a few columns may have nearly all of the energy.
    std::vector<float> sorted(sums.begin(), sums.end());
    const auto middle = sorted.begin() + std::ssize(sorted) / 2;
    std::ranges::nth_element(sorted, middle);
    const double typical =
        *middle > 0 ? *middle : std::accumulate(sums.begin(), sums.end(), 0.0) / static_cast<double>(sums.size());
    if (tokens <= 0 || typical <= 0) {
        std::ranges::fill(sums, 1);
        return;
    }
    const double prior = typical * priorTokens / tokens;
    const double largest = std::ranges::max(sums) + prior;
    std::ranges::transform(sums, sums.begin(), [&](float sum) { return static_cast<float>((sum + prior) / largest); });
}

} // namespace

void requireMatrixFits(const ImportanceMatrix& matrix, const Model& model, const fs::path& path) {
    const auto refuse = [&](const std::string& cause) {
        failAt(path, "it was made for another model, since {}; give the importance matrix of this one.", cause);
    };
    int64_t lastLayer = -1;
    bool hasAny = false;
    for (const Weight& weight : model.weights) {
        if (weight.isDropped) {
            continue;
        }
        lastLayer = std::max(lastLayer, ggufLayerOf(weight.name));
        const ImportanceMatrix::Entry* entry = findImportance(matrix, weight.name);
        const Shape& shape = weight.values->shape();
        if (entry == nullptr || shape.empty()) {
            continue;
        }
        hasAny = true;
        if (const int64_t inputs = matricesIn(shape) * shape.back(); entry->sums->elements() != inputs) {
            refuse(fmt::format("it has {} for '{}', which has {}", countOf(entry->sums->elements(), "input"),
                               weight.name, formatCount(inputs)));
        }
    }
    if (!hasAny) {
        refuse("it names none of this model's tensors");
    }
    for (const auto& [name, entry] : matrix.entries) {
        if (ggufLayerOf(name) > lastLayer) {
            refuse(fmt::format("it has '{}', and this model has {}", name, countOf(lastLayer + 1, "layer")));
        }
    }
}

const ImportanceMatrix::Entry* findImportance(const ImportanceMatrix& matrix, const std::string& name) {
    std::vector<std::string> names{name};
    for (const auto& marks : sameInputs) {
        for (const std::string_view own : marks) {
            if (const size_t at = name.find(own); at != std::string::npos) {
                std::ranges::transform(marks, std::back_inserter(names), [&](std::string_view other) {
                    return std::string(name).replace(at, own.size(), other);
                });
            }
        }
    }
    const auto found =
        std::ranges::find_if(names, [&](const std::string& each) { return matrix.entries.contains(each); });
    return found != names.end() ? &matrix.entries.at(*found) : nullptr;
}

TensorPtr importanceOf(const ImportanceMatrix::Entry* entry, const Shape& shape) {
    const int64_t columns = shape.back();
    if (entry == nullptr) {
        return makeTensor(DType::F32, {1, columns}, makeKey("even importance", columns), [](Job& /*job*/) {
            return Reader{
                [](Range range, std::byte* out) { std::fill_n(reinterpret_cast<float*>(out), range.count, 1); }};
        });
    }
    const int64_t matrices = matricesIn(shape);
    const Key key = makeKey("importance", entry->sums->key(), entry->counts ? entry->counts->key() : Key(), columns);
    return makeTensor(DType::F32, {matrices, columns}, key, [own = *entry, matrices, columns](Job& job) {
        std::vector<float> counts{matrices > 1 ? assumedExpertTokens : assumedTokens};
        if (own.counts) {
            counts.resize(static_cast<size_t>(own.counts->elements()));
            own.counts->prepare(job).values({0, std::ssize(counts)}, reinterpret_cast<std::byte*>(counts.data()));
        }
        return Reader{[sums = own.sums->prepare(job), counts, matrices, columns](Range range, std::byte* out) {
            std::vector<float> row(static_cast<size_t>(columns));
            for (int64_t first = range.first; first < range.end();) {
                const int64_t matrix = first / columns;
                const int64_t count = std::min(columns - first % columns, range.end() - first);
                sums.values({matrix * columns, columns}, reinterpret_cast<std::byte*>(row.data()));
                evenOut(row, counts[static_cast<size_t>(matrix * std::ssize(counts) / matrices)]);
                std::copy_n(row.begin() + first % columns, count,
                            reinterpret_cast<float*>(out) + (first - range.first));
                first += count;
            }
        }};
    });
}

} // namespace ws

#pragma once

// A described model's tensors in each format. Formats cut the same values into other tensors, so both sides of a
// translation are related to places, which no format changes.

#include "architecture/architecture.h"
#include "model/model.h"

#include <set>

namespace ws {

/// One matrix or vector of a model, as outputs by inputs. The experts of a layer count as one stack.
struct TensorPlace {
    int64_t layer; ///< -1 outside the layers
    std::string use;
    bool isBias = false;

    auto operator<=>(const TensorPlace&) const = default;
};

inline const TensorPlace embeddingPlace{-1, "embedding.tokens"};
inline const TensorPlace headPlace{-1, "head.logits"};

/// A tensor as one format stores it.
struct TensorForm {
    const TensorRow* row = nullptr;
    std::string name;
    Shape shape;
    Shape plainShape; ///< Of its places together, or of one expert's share in them
    /// Several lie side by side along the second dimension of `plainShape`, each with this length.
    std::vector<std::pair<TensorPlace, int64_t>> places;
    std::optional<int64_t> expert;
    bool isTransposed = false;
    bool isInterleaved = false; ///< Its two places alternate
};

/// A weight that holds a place, or one expert's share in it.
struct PlaceHolder {
    size_t position;
    std::shared_ptr<const TensorForm> form;
};

struct FoundTensors {
    /// By the expert's number, or under -1 if one tensor holds all of the place.
    std::map<TensorPlace, std::map<int64_t, PlaceHolder>> holders;
    std::vector<size_t> unused; ///< Towers, draft layers and what the other format works out for itself

    std::set<TensorPlace> places() const;
    size_t positionOf(const TensorPlace& place) const { return holders.at(place).begin()->second.position; }
};

/// Refuses a weight that the description has no place for, or that has another shape.
FoundTensors findTensors(const Model& model, const Architecture& architecture, Naming naming);

/// Those that every model with this config has, so without the head.
std::set<TensorPlace> requiredPlaces(const Architecture& architecture);

/// Refuses by the name of a missing tensor.
void requirePlaces(const FoundTensors& found, const std::set<TensorPlace>& places, const Architecture& architecture,
                   Naming naming);

/// The tensors in which a format stores these places.
std::vector<TensorForm> formsOf(const Architecture& architecture, Naming naming, std::set<TensorPlace> places);

/// The name that the description's `uses` gives a row, or else its part. A row of no block goes by its own name.
std::string useOfRow(const Family& family, const TensorRow& row);

/// As `Family::match`. Of rows that share a name in a GGUF, it takes the one that the layer has.
std::optional<TensorMatch> matchInLayer(const Architecture& architecture, const std::string& name, Naming naming);

/// What older versions of transformers saved and now work out, and what training or packing left.
bool isLeftOver(const Weight& weight);
/// Meta's or GGUF's, which transformers works out from the config.
bool isRotaryTable(const Weight& weight);

/// Empty if the family is not translated, or transformers has no one tensor for it.
std::string transformersNameOf(std::string_view type, const std::string& name, Naming naming = Naming::Gguf);

} // namespace ws

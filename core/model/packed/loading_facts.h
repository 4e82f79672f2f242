#pragma once

#include "model/model.h"

namespace ws {

/// What the descriptions say under "loading", for a model and for those that its config nests.
class LoadingFacts {
public:
    explicit LoadingFacts(const Model& model);

    /// The fact of the model's family, or else of its language model's. Null if neither has it.
    const Json& operator[](const std::string& key) const;
    bool renames(const std::string& module) const;
    bool neverQuantizes(const std::string& module) const;

private:
    std::vector<const Family*> main_;
    std::vector<const Family*> all_;
};

} // namespace ws

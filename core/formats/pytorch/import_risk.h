#pragma once

#include "formats/pytorch/pickle.h"

#include <unordered_set>

namespace ws {

/// Python's convention: "argparse.Namespace" is a class, and "os.system" is not.
bool isClassName(std::string_view name);

/// Tells the imports by which pickles run code from those that only name a class or function. It goes by names, and
/// so cannot know what a class does when it is built.
class ImportRisk {
public:
    explicit ImportRisk(const std::vector<const Pickle*>& pickles);

    bool runsCode(std::string_view name) const;

private:
    void noteUsesIn(const PickleValue& value);

    std::unordered_set<std::string_view> called_;
    /// Those whose result is called in turn, which no data needs.
    std::unordered_set<std::string_view> makingCallables_;
    bool getattrOnlyNamesMembers_ = true;
};

} // namespace ws

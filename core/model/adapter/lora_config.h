#pragma once

#include "base/json.h"
#include "model/model.h"

namespace ws {

/// The advice for an adapter that is refused.
inline constexpr const char* mergeElsewhere = "merge it with PEFT and open the result";

/// An adapter's config, known to describe a LoRA that adds scale·B·A to an unchanged base.
class LoraConfig {
public:
    /// Fails with the setting that says otherwise.
    explicit LoraConfig(const Model& adapter);
    LoraConfig(fs::path path, Json settings);

    const Json& json() const { return json_; }
    /// Whether Python takes the setting for true.
    bool isSet(const char* key) const;
    /// `module` is named as in the adapter, without PEFT's prefix.
    double scaleOf(const std::string& module, int64_t rank) const;

private:
    class Pattern;
    struct Alpha {
        std::string key;
        std::shared_ptr<const Pattern> pattern;
        double value;
    };

    void requirePlainLora() const;
    void readAlphas();
    double alphaOf(const std::string& module) const;

    fs::path path_;
    Json json_;
    double alpha_ = 0;
    std::vector<Alpha> alphas_; ///< In the file's order, since the first match wins
};

} // namespace ws

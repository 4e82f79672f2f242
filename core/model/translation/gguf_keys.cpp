#include "model/translation/gguf_keys.h"

#include "architecture/formula.h"
#include "formats/gguf/writer.h"
#include "model/translation/gguf_rope.h"

#include <cmath>

namespace ws {
namespace {

/// An entry of `llama_cpp.keys` or `llama_cpp.config`: a formula, alone or with options.
struct KeyEntry {
    Json formula;
    Json options = Json::object();

    explicit KeyEntry(const Json& entry) : formula(entry.is_array() ? entry[0] : entry) {
        options = entry.is_array() ? entry[1] : options;
    }

    std::string type() const { return options.value("type", ""); }
    bool isChecked() const { return options.value("checked", true) && type() != "period"; }

    /// The first layer where its `layer` option holds.
    int64_t layerIn(const Architecture& architecture) const {
        const std::string condition = options.value("layer", "");
        for (int64_t layer = 0; !condition.empty() && layer < architecture.size("layers"); ++layer) {
            if (architecture.holds(condition, layer)) {
                return layer;
            }
        }
        return 0;
    }
};

/// Empty unless the formula is one key of the config, or an axis or a setting that begins with one.
std::string configKeyOf(const Architecture& architecture, const std::string& formula) {
    if (contains(formula, " ")) {
        return {};
    }
    return formula.starts_with('$') ? formula.substr(1) : architecture.keyOf(formula);
}

/// The value in the JSON type that stands for the key's own type. Null if it is none such.
Json typedValue(const Json& value, const std::string& type) {
    if (type == "float") {
        const double number = asNumber(&value).value_or(-1);
        return number >= 0 && number <= std::numeric_limits<float>::max() ? Json(number) : Json();
    }
    return value.is_boolean() || asSize(&value).value_or(INT64_MAX) <= INT32_MAX ? value : Json();
}

Json writtenValue(const Architecture& architecture, const KeyEntry& entry) {
    const std::string formula = asText(&entry.formula);
    const auto valueAt = [&](int64_t layer) {
        const Json value = architecture.value(formula, layer);
        Json typed = typedValue(value, entry.type());
        if (typed.is_null() && !value.is_null()) {
            const std::string key = configKeyOf(architecture, formula);
            refuse("its config has no usable number as {}", key.empty() ? formula : key);
        }
        return typed;
    };
    const int64_t layers = architecture.size("layers");
    if (entry.type() == "period") {
        int64_t layer = 0;
        while (layer < layers && architecture.holds(formula, layer)) {
            ++layer;
        }
        return layer + 1;
    }
    if (entry.type() != "layers") {
        return valueAt(entry.layerIn(architecture));
    }
    Json list = Json::array();
    for (int64_t layer = 0; layer < layers; ++layer) {
        list.push_back(valueAt(layer));
    }
    const bool isOneSize = std::count(list.begin(), list.end(), list.front()) == layers && !list.front().is_boolean();
    return isOneSize ? list.front() : list;
}

class KeyReader {
public:
    KeyReader(const Family& family, const GgufSettings& settings)
        : family_(family), table_(family.fact("/llama_cpp/keys")), settings_(settings),
          architecture_(Architecture::withDefaults(family)) {}

    Architecture read() {
        for (const auto& [key, value] : settings_.keys) {
            if (!table_.contains(key) && !isRopeKey(family_, key)) {
                refuse("it sets {}, which is not known to carry over", fullName(key));
            }
        }
        if (const Json layers = stated("block_count", 0);
            asSize(&layers).value_or(0) < 1 || layers > settings_.rows.size()) {
            refuse("its sizes are missing or do not fit together");
        }
        for (const auto& [key, entry] : table_.items()) {
            readKey(key, KeyEntry(entry));
        }
        for (const auto& [name, entry] : family_.fact("/llama_cpp/config").items()) {
            workOut(name, KeyEntry(entry));
        }
        readBiases();
        for (const Json& need : family_.fact("/llama_cpp/needs")) {
            requireInAllLayers(need);
        }
        architecture_ = withGgufRope(architecture_, settings_);
        for (const auto& [key, entry] : table_.items()) {
            requireAsWritten(key, KeyEntry(entry));
        }
        return architecture_;
    }

private:
    std::string fullName(const std::string& key) const { return llamaNameOf(family_) + "." + key; }

    /// What llama.cpp takes for a key, or the rows of a tensor.
    Json stated(std::string name, int64_t layer) const {
        const Json* described = member(table_, name.c_str());
        if (described == nullptr) {
            if (const size_t mark = name.find('#'); mark != std::string::npos) {
                name.replace(mark, 1, std::to_string(layer));
            }
            const auto rows = settings_.rows.find(name);
            return rows != settings_.rows.end() ? Json(rows->second) : Json();
        }
        const KeyEntry entry(*described);
        const auto found = settings_.keys.find(name);
        // llama.cpp passes over a list where it expects a period.
        if (found == settings_.keys.end() || (entry.type() == "period" && found->second.is_array())) {
            return evaluate(entry.options.value("absent", Json()), layer);
        }
        const Json& value = found->second;
        const bool isList = entry.type() == "layers" && value.is_array() && layer < std::ssize(value);
        Json typed = typedValue(isList ? value[static_cast<size_t>(layer)] : value, entry.type());
        if (typed.is_null()) {
            refuse("its {} is not one usable number", fullName(name));
        }
        return typed;
    }

    Json evaluate(const Json& formula, int64_t layer) const {
        if (!formula.is_string()) {
            return formula;
        }
        return evaluateFormula(asText(&formula), [&](std::string_view name) {
            return name.starts_with('@') ? stated(std::string(name.substr(1)), layer)
                                         : architecture_.value(name, layer);
        });
    }

    void readKey(const std::string& key, const KeyEntry& entry) {
        const std::string target = configKeyOf(architecture_, asText(&entry.formula));
        if (target.empty() || !entry.isChecked()) {
            return;
        }
        const Json value = stated(key, 0);
        if (value.is_null() && !entry.options.contains("absent")) {
            refuse("it has no {}", fullName(key));
        }
        architecture_ = architecture_.with(target, value);
    }

    void workOut(const std::string& name, const KeyEntry& entry) {
        Json value = entry.type() == "layers" ? Json::array() : evaluate(entry.formula, entry.layerIn(architecture_));
        for (int64_t layer = 0; entry.type() == "layers" && layer < architecture_.size("layers"); ++layer) {
            value.push_back(evaluate(entry.formula, layer));
        }
        architecture_ = architecture_.with(configKeyOf(architecture_, name), std::move(value));
    }

    /// A GGUF has no keys for its biases. It has the tensors or it does not.
    void readBiases() {
        for (const Json& key : family_.fact("/gguf/biases")) {
            const bool hasAny = std::ranges::any_of(family_.rows, [&](const TensorRow& row) {
                return key == configKeyOf(architecture_, row.bias) &&
                       settings_.rows.contains(family_.moduleName(row, 0, Naming::Gguf) + ".bias");
            });
            architecture_ = architecture_.with(asText(&key), hasAny);
        }
    }

    void requireInAllLayers(const Json& need) const {
        for (int64_t layer = 0; layer < architecture_.size("layers"); ++layer) {
            if (!isTruthy(evaluate(need[0], layer))) {
                refuse("llama.cpp's {} is translated only with {}", llamaNameOf(family_), asText(&need[1]));
            }
        }
    }

    void requireAsWritten(const std::string& key, const KeyEntry& entry) const {
        if (!entry.isChecked() || !settings_.keys.contains(key)) {
            return;
        }
        const Json written = writtenValue(architecture_, entry);
        const int64_t count = entry.type() == "layers" ? architecture_.size("layers") : 1;
        for (int64_t layer = 0; layer < count; ++layer) {
            const Json& expected = written.is_array() ? written[static_cast<size_t>(layer)] : written;
            if (const Json actual = stated(key, layer); !isSameSetting(actual, expected)) {
                refuse("its {} is {} where its other settings call for {}", fullName(key), actual.dump(),
                       expected.dump());
            }
        }
    }

    const Family& family_;
    const Json& table_;
    const GgufSettings& settings_;
    Architecture architecture_;
};

void setByType(GgufKeys& keys, const std::string& key, const Json& value) {
    if (value.is_array() && value.front().is_boolean()) {
        std::vector<uint8_t> flags(value.size());
        std::transform(value.begin(), value.end(), flags.begin(), isTruthy);
        keys.setFlags(key, flags);
    } else if (value.is_array()) {
        keys.setArray(key, value.get<std::vector<int32_t>>());
    } else if (value.is_string()) {
        keys.setText(key, asText(&value));
    } else if (value.is_boolean()) {
        keys.setFlag(key, value.get<bool>());
    } else if (value.is_number_float()) {
        keys.setFloat(key, value.get<double>());
    } else {
        keys.setSize(key, value.get<int64_t>());
    }
}

} // namespace

GgufSettings ggufSettingsFor(const Architecture& architecture, const Json& wholeConfig) {
    GgufSettings settings;
    for (const auto& [key, described] : architecture.family().fact("/llama_cpp/keys").items()) {
        const KeyEntry entry(described);
        const Json::json_pointer counted(entry.options.value("counts", ""));
        Json value = !counted.empty() && wholeConfig.contains(counted) ? Json(wholeConfig[counted].size())
                                                                       : writtenValue(architecture, entry);
        if (!value.is_null()) {
            settings.keys.emplace(key, std::move(value));
        }
    }
    addGgufRope(architecture, settings);
    return settings;
}

Architecture architectureFromGguf(const Family& family, const GgufSettings& settings) {
    return KeyReader(family, settings).read();
}

std::vector<Property> ggufPropertiesOf(const Family& family, const GgufSettings& settings) {
    std::vector<Property> properties;
    GgufKeys keys(properties);
    keys.setText("general.architecture", llamaNameOf(family));
    keys.setText("general.type", "model");
    for (const auto& [key, value] : settings.keys) {
        setByType(keys, llamaNameOf(family) + "." + key, value);
    }
    return properties;
}

std::string llamaNameOf(const Family& family) {
    return asText(&family.fact("/gguf/architecture"));
}

bool isSameSetting(const Json& first, const Json& second) {
    const auto normal = [](const Json& value) {
        if (!isTruthy(value) || value.is_boolean()) {
            return Json(isTruthy(value) ? 1 : 0);
        }
        const bool isFloat32 =
            value.is_number_float() && std::abs(value.get<double>()) <= std::numeric_limits<float>::max();
        return isFloat32 ? Json(value.get<float>()) : value;
    };
    return normal(first) == normal(second);
}

} // namespace ws

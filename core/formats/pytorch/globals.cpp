#include "formats/pytorch/globals.h"

#include "base/text.h"
#include "formats/pytorch/import_risk.h"
#include "formats/pytorch/storages.h"

#include <set>

namespace ws {
namespace {

/// What only builds data, whatever its arguments.
bool isOrdinary(const std::string& name) {
    static const std::vector<std::string> globs{
        "torch._utils._rebuild_*",
        "torch._tensor._rebuild_from_type*",
        "torch.nested._internal.nested_tensor._rebuild_njt",
        "torch.nested._internal.nested_tensor.NestedTensor",
        "torch._dynamo.decorators._DimRange",
        "torch.*Storage",
        "torch.Tensor",
        "torch.Size",
        "torch.device",
        "torch.per_*_affine*",
        "torch.q*int[0-9]*",
        "torch.serialization._get_layout",
        "torch.nn.modules.*.[A-Z]*",
        "torch.nn.parameter.Parameter",
        "torch.autograd.variable.Variable",
        "torch.jit._pickle.*",
        "torch.distributed.checkpoint.metadata.[A-Z_]*",
        "torch.distributed.checkpoint.filesystem._StorageInfo",
        "torch.distributed.checkpoint.planner.SavePlan",
        "__torch__.*",
        "collections.OrderedDict",
        "collections.defaultdict",
        "collections.Counter",
        "argparse.Namespace",
        "pathlib.*Path",
        "_codecs.encode",
        "numpy.dtype",
        "numpy.ndarray",
        "numpy.*core.multiarray.scalar",
        "numpy.*core.multiarray._reconstruct",
        "numpy.*core.numeric._frombuffer",
    };
    const std::string_view module = std::string_view(name).substr(0, name.rfind('.'));
    if (module == "builtins" || module == "__builtin__") {
        return isOneOf(lastPart(name), {"set", "frozenset", "dict", "list", "tuple", "int", "long", "float", "complex",
                                        "bytes", "bytearray", "slice"});
    }
    return isTypedTensorClass(name) ||
           (module == "torch" && findElementType(&ElementType::name, lastPart(name)) != nullptr) ||
           std::ranges::any_of(globs, [&](const std::string& glob) { return matchesGlob(glob, name); });
}

/// Python 3.11 pickles a member of an enum as getattr(class, name), and a distributed checkpoint has one such enum.
bool onlyNamesMemoryFormats(const Pickle& pickle) {
    const auto isGetattr = [](const PickleValue* value) {
        return value != nullptr && value->globalName() == "builtins.getattr";
    };
    return std::ranges::all_of(pickle.values(), [&](const PickleValue& value) {
        if (isGetattr(value.callable)) {
            const auto& arguments = value.arguments->items;
            return arguments.size() == 2 && arguments[0]->globalName().ends_with("._MEM_FORMAT_ENCODING") &&
                   arguments[1]->text.starts_with("TORCH_");
        }
        return !isGetattr(value.arguments) && !isGetattr(value.state) && std::ranges::none_of(value.items, isGetattr) &&
               std::ranges::none_of(
                   value.entries, [&](const auto& entry) { return isGetattr(entry.first) || isGetattr(entry.second); });
    });
}

/// Each kind has its own limit, so that a crowd of harmless names cannot hide one that runs code.
constexpr size_t mostNamed = 200;

using Globals = std::set<std::pair<std::string_view, bool>>;

template <typename IsUnusual>
void noteImports(const Globals& globals, const IsUnusual& isUnusual, const ImportRisk& risk, const std::string& file,
                 std::vector<PickleImport>& imports) {
    std::map<std::string, size_t> positions;
    for (size_t index = 0; index < imports.size(); ++index) {
        if (imports[index].file == file) {
            positions.emplace(imports[index].name, index);
        }
    }
    size_t harmless = 0;
    size_t running = 0;
    for (const auto& [name, isIndirect] : globals) {
        const bool runsCode = isIndirect || risk.runsCode(name);
        size_t& named = runsCode ? running : harmless;
        if (named == mostNamed || !isUnusual(name, isIndirect)) {
            continue;
        }
        ++named;
        const auto [known, isNew] = positions.emplace(asUtf8(name), imports.size());
        if (isNew) {
            imports.push_back({file, known->first});
        }
        imports[known->second].runsCode = imports[known->second].runsCode || runsCode;
    }
}

} // namespace

void warnOfUnusualGlobals(const std::vector<const Pickle*>& pickles, const fs::path& path, Container& container) {
    Globals globals;
    for (const Pickle* pickle : pickles) {
        for (const PickleValue& value : pickle->values()) {
            if (value.kind == PickleValue::Kind::Global) {
                globals.emplace(value.text, value.isIndirect);
            }
        }
    }
    const auto isUnusual = [&](std::string_view name, bool isIndirect) {
        const bool isEnumLookup = name == "builtins.getattr" && std::ranges::all_of(pickles, [](const Pickle* pickle) {
                                      return onlyNamesMemoryFormats(*pickle);
                                  });
        return isIndirect || !(isEnumLookup || isOrdinary(std::string(name)));
    };
    std::vector<std::string> unusual;
    for (const auto& [name, isIndirect] : globals) {
        if (unusual.size() == mostNamed) {
            unusual.emplace_back("perhaps more");
            break;
        }
        if (isUnusual(name, isIndirect)) {
            unusual.push_back(asUtf8(name));
        }
    }
    if (!unusual.empty()) {
        container.warnings.push_back(fmt::format("Loading {} in PyTorch would run {}. Nothing was run here.",
                                                 path.filename().string(), join(unusual, ", ")));
        noteImports(globals, isUnusual, ImportRisk(pickles), asUtf8(path.filename().string()), container.imports);
    }
}

} // namespace ws

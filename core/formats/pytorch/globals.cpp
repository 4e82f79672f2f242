#include "formats/pytorch/globals.h"

#include "base/text.h"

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
    return (module == "torch" && findElementType(&ElementType::name, lastPart(name)) != nullptr) ||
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

} // namespace

void warnOfUnusualGlobals(const std::vector<const Pickle*>& pickles, const fs::path& path, Container& container) {
    constexpr size_t mostNamed = 200;
    std::set<std::pair<std::string_view, bool>> globals;
    for (const Pickle* pickle : pickles) {
        for (const PickleValue& value : pickle->values()) {
            if (value.kind == PickleValue::Kind::Global) {
                globals.emplace(value.text, value.isIndirect);
            }
        }
    }
    std::vector<std::string> unusual;
    for (const auto& [name, isIndirect] : globals) {
        if (unusual.size() == mostNamed) {
            unusual.emplace_back("perhaps more");
            break;
        }
        const bool isEnumLookup = name == "builtins.getattr" && std::ranges::all_of(pickles, [](const Pickle* pickle) {
                                      return onlyNamesMemoryFormats(*pickle);
                                  });
        if (isIndirect || !(isEnumLookup || isOrdinary(std::string(name)))) {
            unusual.push_back(asUtf8(name));
        }
    }
    if (!unusual.empty()) {
        container.warnings.push_back(fmt::format("Loading {} in PyTorch would run {}. Nothing was run here.",
                                                 path.filename().string(), join(unusual, ", ")));
    }
}

} // namespace ws

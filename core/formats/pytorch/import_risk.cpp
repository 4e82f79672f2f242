#include "formats/pytorch/import_risk.h"

#include "base/text.h"

#include <algorithm>

namespace ws {
namespace {

/// Protocol 2 writes Python 2's names for the modules.
bool isBuiltin(std::string_view name) {
    return name.starts_with("builtins.") || name.starts_with("__builtin__.");
}

bool isGetattr(const PickleValue* value) {
    return value != nullptr && isBuiltin(value->globalName()) && lastPart(value->text) == "getattr";
}

/// Whatever is handed one of these may call it, so naming it is enough.
bool canDoAnything(std::string_view name) {
    static const std::unordered_set<std::string_view> packages{"os",
                                                               "posix",
                                                               "nt",
                                                               "subprocess",
                                                               "_posixsubprocess",
                                                               "commands",
                                                               "popen2",
                                                               "pty",
                                                               "sys",
                                                               "socket",
                                                               "_socket",
                                                               "ssl",
                                                               "shutil",
                                                               "tempfile",
                                                               "runpy",
                                                               "importlib",
                                                               "imp",
                                                               "_imp",
                                                               "zipimport",
                                                               "pkgutil",
                                                               "pydoc",
                                                               "ctypes",
                                                               "_ctypes",
                                                               "cffi",
                                                               "pickle",
                                                               "_pickle",
                                                               "cPickle",
                                                               "marshal",
                                                               "shelve",
                                                               "code",
                                                               "codeop",
                                                               "pdb",
                                                               "bdb",
                                                               "timeit",
                                                               "profile",
                                                               "cProfile",
                                                               "trace",
                                                               "multiprocessing",
                                                               "threading",
                                                               "_thread",
                                                               "asyncio",
                                                               "signal",
                                                               "webbrowser",
                                                               "urllib",
                                                               "urllib2",
                                                               "urllib3",
                                                               "http",
                                                               "httplib",
                                                               "ftplib",
                                                               "smtplib",
                                                               "telnetlib",
                                                               "requests",
                                                               "httpx",
                                                               "aiohttp",
                                                               "pip",
                                                               "venv",
                                                               "ensurepip"};
    if (isBuiltin(name)) {
        return isOneOf(lastPart(name),
                       {"eval",    "exec",    "execfile",  "compile",    "open",  "file",    "__import__",
                        "print",   "input",   "raw_input", "breakpoint", "apply", "getattr", "setattr",
                        "delattr", "globals", "locals",    "vars",       "exit",  "quit",    "help"});
    }
    return packages.contains(name.substr(0, name.find('.'))) || name.starts_with("torch.hub.") ||
           name.starts_with("torch.utils.cpp_extension.") || name.starts_with("copyreg.<") ||
           contains(name, "<computed>") ||
           isOneOf(name, {"types.CodeType",
                          "types.FunctionType",
                          "types.LambdaType",
                          "operator.attrgetter",
                          "operator.methodcaller",
                          "_operator.attrgetter",
                          "_operator.methodcaller",
                          "io.open",
                          "_io.open",
                          "io.FileIO",
                          "_io.FileIO",
                          "codecs.open",
                          "logging.FileHandler",
                          "torch.load",
                          "torch.serialization.load",
                          "torch.storage._load_from_bytes",
                          "numpy.load",
                          "dill.loads",
                          "dill._dill.loads",
                          "joblib.load"});
}

/// Functions, and classes named in lower case, that real checkpoints call to build data.
bool onlyBuildsData(std::string_view name) {
    if (isBuiltin(name)) {
        return isOneOf(lastPart(name), {"object", "range", "xrange", "str", "unicode", "bool"});
    }
    if (name.starts_with("numpy.random.")) {
        return name.ends_with("_ctor") || lastPart(name).starts_with("__pyx_unpickle_");
    }
    return name.starts_with("datetime.") ||
           isOneOf(name, {"copyreg._reconstructor", "copy_reg._reconstructor", "copyreg.__newobj__",
                          "copy_reg.__newobj__", "collections.deque", "functools.partial", "array.array",
                          "array._array_reconstructor", "re._compile", "numpy.ma.core._mareconstruct"});
}

/// Some releases of Python pickle a member of an enum as getattr(class, name).
bool namesEnumMember(const PickleValue& arguments) {
    const auto& items = arguments.items;
    return items.size() == 2 && !items[0]->isIndirect && isClassName(items[0]->globalName()) &&
           items[1]->kind == PickleValue::Kind::Text && !items[1]->text.starts_with('_');
}

} // namespace

bool isClassName(std::string_view name) {
    const std::string_view last = lastPart(name);
    const size_t first = last.find_first_not_of('_');
    return first != std::string_view::npos && last[first] >= 'A' && last[first] <= 'Z';
}

ImportRisk::ImportRisk(const std::vector<const Pickle*>& pickles) {
    for (const Pickle* pickle : pickles) {
        for (const PickleValue& value : pickle->values()) {
            noteUsesIn(value);
        }
    }
}

void ImportRisk::noteUsesIn(const PickleValue& value) {
    const auto holdsGetattr = [](const auto& entry) { return isGetattr(entry.first) || isGetattr(entry.second); };
    if (isGetattr(value.arguments) || isGetattr(value.state) || std::ranges::any_of(value.items, isGetattr) ||
        std::ranges::any_of(value.entries, holdsGetattr) ||
        (isGetattr(value.callable) && !namesEnumMember(*value.arguments))) {
        getattrOnlyNamesMembers_ = false;
    }
    if (value.callable == nullptr) {
        return;
    }
    const auto noteCallOf = [&](const PickleValue& callable) {
        called_.insert(callable.globalName());
        makingCallables_.insert(callable.calledName());
    };
    noteCallOf(*value.callable);
    // This one is ordinary, and calls its first argument.
    if (value.calledName().starts_with("torch._tensor._rebuild_from_type") && !value.arguments->items.empty()) {
        noteCallOf(*value.arguments->items[0]);
    }
}

bool ImportRisk::runsCode(std::string_view name) const {
    if (makingCallables_.contains(name)) {
        return true;
    }
    if (isBuiltin(name) && lastPart(name) == "getattr") {
        return !getattrOnlyNamesMembers_;
    }
    return canDoAnything(name) || (called_.contains(name) && !isClassName(name) && !onlyBuildsData(name));
}

} // namespace ws

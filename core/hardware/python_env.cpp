#include "hardware/python_env.h"

#include "base/error.h"
#include "base/system.h"
#include "base/text.h"
#include "hardware/system_files.h"

#include <algorithm>

namespace ws {
namespace {

constexpr std::string_view interpreterStem = "python";

/// "3.11" for "python3.11", which is the name of both an interpreter and its folder in lib.
std::string versionInName(const fs::path& path) {
    const std::string name = path.filename();
    return name.starts_with("python3.") ? name.substr(interpreterStem.size()) : "";
}

std::string pythonVersionOf(const fs::path& prefix) {
    const std::string linked = versionInName(realPath(prefix / "bin/python3"));
    const std::vector<fs::path> folders = entriesOf(prefix / "lib", "python3.*");
    const bool hasFolder = !linked.empty() && isFolder(prefix / "lib" / ("python" + linked));
    return hasFolder || folders.empty() ? linked : versionInName(folders.back());
}

/// With the folders that its .pth files add, as an editable install's does.
void addSite(const fs::path& site, std::vector<fs::path>& sites) {
    if (!isFolder(site)) {
        return;
    }
    sites.push_back(site);
    for (const fs::path& file : entriesOf(site, "*.pth")) {
        for (const std::string& line : split(readSmallFile(file), '\n')) {
            if (!trimmed(line).empty() && isFolder(site / trimmed(line))) {
                sites.push_back(site / trimmed(line));
            }
        }
    }
}

std::vector<fs::path> sitesOf(const fs::path& prefix, const std::string& version) {
    std::vector<fs::path> sites;
    const std::string python = "python" + version;
    for (const std::string& site : {"local/lib/" + python + "/dist-packages", "lib/" + python + "/site-packages",
                                    "lib64/" + python + "/site-packages", std::string("lib/python3/dist-packages")}) {
        addSite(prefix / site, sites);
    }
    return sites;
}

/// PYTHONPATH, a virtual environment's own, the user's, and those of the installation, as Python orders them.
std::vector<fs::path> importFolders(const fs::path& prefix, const std::string& version) {
    std::vector<fs::path> sites;
    for (const std::string& folder : split(environmentVariable("PYTHONPATH"), ':')) {
        if (isFolder(folder)) {
            sites.emplace_back(folder);
        }
    }
    fs::path installation = prefix;
    if (const std::string settings = readSmallFile(prefix / "pyvenv.cfg"); !settings.empty()) {
        std::ranges::copy(sitesOf(prefix, version), std::back_inserter(sites));
        if (lowerCase(valueOf(settings, "include-system-site-packages", '=')) != "true") {
            return sites;
        }
        installation = fs::path(valueOf(settings, "home", '=')).parent_path();
    }
    if (environmentVariable("PYTHONNOUSERSITE").empty()) {
        addSite(fs::path(environmentVariable("HOME")) / ".local/lib" / ("python" + version) / "site-packages", sites);
    }
    std::ranges::copy(sitesOf(installation, version), std::back_inserter(sites));
    return sites;
}

/// From the name of the installer's record beside the package, such as torch-2.13.0.dist-info.
std::string installedVersion(const fs::path& package) {
    const std::string prefix = package.filename().string() + "-";
    const std::vector<fs::path> records = entriesOf(package.parent_path(), prefix + "[0-9]*-info");
    const std::string rest = records.empty() ? "" : records.back().stem().string().substr(prefix.size());
    return rest.substr(0, rest.find('-'));
}

fs::path findPackage(const std::vector<fs::path>& sites, const char* name, const char* file) {
    const auto site = std::ranges::find_if(sites, [&](const fs::path& folder) { return isFile(folder / name / file); });
    return site != sites.end() ? *site / name : fs::path();
}

void findPackages(PythonEnvironment& environment) {
    if (const fs::path folder = findPackage(environment.sites, "torch", "version.py"); !folder.empty()) {
        environment.torch = readTorchPackage(folder);
    }
    if (const fs::path folder = findPackage(environment.sites, "bitsandbytes", "__init__.py"); !folder.empty()) {
        const std::string version = installedVersion(folder);
        environment.bitsandbytes = {
            folder, version.empty() ? valueOf(readSmallFile(folder / "__init__.py"), "__version__", '=') : version};
    }
}

std::optional<PythonEnvironment> environmentAt(const fs::path& folder, const char* source) {
    PythonEnvironment environment{folder, source, pythonVersionOf(folder), {}, {}, {}};
    if (!sitesOf(folder, environment.pythonVersion).empty()) {
        environment.sites = importFolders(folder, environment.pythonVersion);
    } else if (folder.filename().string().ends_with("-packages") || !entriesOf(folder, "*.dist-info").empty()) {
        environment.pythonVersion = versionInName(folder.parent_path());
        addSite(folder, environment.sites);
    }
    findPackages(environment);
    return environment.sites.empty() ? std::nullopt : std::optional(environment);
}

fs::path prefixOf(const fs::path& interpreter) {
    fs::path prefix = interpreter.parent_path().parent_path();
    if (interpreter.parent_path().filename() == "shims") { // pyenv's scripts, which pass on to one of its versions
        const std::string chosen = environmentVariable("PYENV_VERSION");
        const std::string names = chosen.empty() ? readSmallFile(prefix / "version") : chosen;
        return prefix / "versions" / names.substr(0, names.find_first_of(":\n"));
    }
    // A virtual environment's interpreter is a link, which must not be followed.
    return isFile(prefix / "pyvenv.cfg") || isFolder(prefix / "conda-meta")
               ? prefix
               : realPath(interpreter).parent_path().parent_path();
}

} // namespace

TorchPackage readTorchPackage(const fs::path& folder) {
    const std::string source = readSmallFile(folder / "version.py");
    const auto setting = [&](const char* name) {
        const std::string value = valueOf(source, name, '=');
        return value == "None" ? "" : value;
    };
    TorchPackage torch{{folder, setting("__version__")}, setting("cuda"), "the CPU only"};
    torch.isForOtherVendor = !setting("hip").empty() || !setting("xpu").empty();
    if (torch.isForOtherVendor) {
        torch.platform = setting("hip").empty() ? "Intel XPU" : "ROCm " + setting("hip");
    } else if (!torch.cuda.empty()) {
        torch.platform = "CUDA " + torch.cuda;
    }
    return torch;
}

std::vector<fs::path> PythonEnvironment::libraryFolders() const {
    std::vector<fs::path> folders;
    for (const fs::path& site : sites) {
        for (const fs::path& package : entriesOf(site / "nvidia")) {
            folders.push_back(package / "lib");
        }
        folders.push_back(site / "torch/lib");
    }
    if (isFolder(folder / "conda-meta")) {
        folders.push_back(folder / "lib");
    }
    return folders;
}

LoadedLibraries PythonEnvironment::torchLibraries(const LoaderPaths& loader) const {
    LoadedLibraries loaded;
    if (!torch) {
        return loaded;
    }
    for (const char* library : {"libtorch_global_deps.so", "libtorch_cuda.so"}) {
        loader.load(torch->folder / "lib" / library, loaded);
    }
    // When the loader fails, torch looks for NVIDIA's packages itself.
    const LoaderPaths packages{libraryFolders(), {}, {}, {}};
    for (auto& [soname, path] : loaded) {
        path = path.empty() ? packages.find(soname) : path;
    }
    return loaded;
}

PythonEnvironment readPythonEnvironment(const fs::path& path) {
    fs::path whole = fs::absolute(path).lexically_normal();
    whole = whole.has_filename() ? whole : whole.parent_path();
    const bool isInterpreter = isFile(whole) && whole.filename().string().starts_with(interpreterStem);
    if (auto environment = environmentAt(isInterpreter ? prefixOf(whole) : whole, "chosen")) {
        return *environment;
    }
    failAt(path, "{}; choose the folder of a virtual or conda environment, or its site-packages.",
           isFolder(whole) || isFile(whole) ? "it is not a Python environment" : "there is no such folder");
}

std::optional<PythonEnvironment> activePythonEnvironment() {
    for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
        const fs::path folder = environmentVariable(variable);
        if (auto environment = folder.empty() ? std::nullopt : environmentAt(folder, variable)) {
            return environment;
        }
    }
    for (const std::string& folder : split(environmentVariable("PATH"), ':')) {
        const fs::path interpreter = fs::path(folder) / "python3";
        if (auto environment = isFile(interpreter) ? environmentAt(prefixOf(interpreter), "PATH") : std::nullopt) {
            return environment;
        }
    }
    return std::nullopt;
}

} // namespace ws

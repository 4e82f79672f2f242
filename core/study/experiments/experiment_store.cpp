#include "study/experiments/experiment_store.h"

#include "base/paths.h"
#include "base/staging.h"
#include "base/system.h"
#include "model/config.h"

namespace ws {
namespace {

Key sampleOfValues(Job& job, const Model& model) {
    constexpr size_t mostTensors = 512;
    constexpr int64_t sampleLength = 256;
    KeyBuilder samples;
    samples.add(jsonText(readConfig(model)));
    const size_t count = std::min(model.weights.size(), mostTensors);
    for (size_t sample = 0; sample < count; ++sample) {
        job.throwIfCancelled();
        const Tensor& values = *model.weights[sample * model.weights.size() / count].values;
        if (values.elements() == 0 || !values.whyUnreadable().empty()) {
            continue;
        }
        const int64_t first = values.elements() / 2 / sampleLength * sampleLength;
        const Range range{first, std::min(sampleLength, values.elements() - first)};
        // No element is wider than a complex number of doubles.
        std::vector<uint64_t> bits(2 * sampleLength);
        values.prepare(job).values(range, reinterpret_cast<std::byte*>(bits.data()));
        samples.add(bits);
    }
    return samples.finish();
}

} // namespace

std::string hexOf(const Key& key) {
    return fmt::format("{:016x}{:016x}", key.high, key.low);
}

std::string recordedPathOf(const Model& model) {
    return asUtf8(realPath(model.container.path).string());
}

ExperimentStore::ExperimentStore(ModelPtr model) : model_(std::move(model)) {
    KeyBuilder form;
    for (const Weight& weight : model_->weights) {
        form.add(weight.id);
        form.add(weight.values->shape());
        form.add(weight.typeName());
    }
    folder_ = stateFolder() / "experiments" / hexOf(form.finish());
}

std::string ExperimentStore::weightsHash(Job& job) const {
    KeyBuilder version;
    version.add("weights hash");
    version.add(jsonText(readConfig(*model_)));
    for (const Weight& weight : model_->weights) {
        version.add(weight.values->key());
    }
    return hexOf(*job.cache().get(version.finish(), [&] { return sampleOfValues(job, *model_); }));
}

ExperimentStore::Contents ExperimentStore::read(Job& job) const {
    Contents contents;
    std::error_code cause;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder_, cause)) {
        job.throwIfCancelled();
        const fs::path& path = entry.path();
        if (path.extension() != ".json" || path.filename().string().starts_with('.')) {
            continue;
        }
        const auto attempt = [&](const fs::path& file, const auto& use) {
            try {
                use(readTextFile(file));
            } catch (const Error& error) {
                // An absent one has no name, or has just been deleted.
                if (isTaken(file)) {
                    contents.warnings.push_back(fmt::format("A file of an experiment is left out. {}", error.what()));
                }
            }
        };
        attempt(path, [&](const std::string& text) {
            Experiment& experiment = contents.experiments.emplace_back(parseExperiment(text, path));
            experiment.id = asUtf8(path.stem().string());
            attempt(fs::path(path).replace_extension(".name"),
                    [&](const std::string& name) { experiment.name = asUtf8(name); });
        });
    }
    if (cause && cause != std::errc::no_such_file_or_directory) {
        failAt(folder_, "the experiments cannot be read ({}).", lowerCase(cause.message()));
    }
    const std::string weights = contents.experiments.empty() ? "" : weightsHash(job);
    std::erase_if(contents.experiments, [&, path = recordedPathOf(*model_)](const Experiment& experiment) {
        return experiment.weightsHash != weights && experiment.model.path != path;
    });
    std::ranges::sort(contents.experiments, {}, [](const Experiment& each) { return std::tie(each.time, each.id); });
    return contents;
}

void ExperimentStore::write(const Experiment& experiment) const {
    if (!folder_.is_absolute()) {
        fail("There is no folder to keep it in; set HOME or XDG_STATE_HOME.");
    }
    const fs::path path = folder_ / (experiment.id + ".json");
    const std::string text = jsonText(experimentJson(experiment));
    parseExperiment(text, path);
    std::error_code ignored; // Writing reports the same cause.
    fs::create_directories(folder_, ignored);
    writeTextFile(path, text, true);
}

void ExperimentStore::rename(const std::string& id, const std::string& name) const {
    constexpr size_t longestName = 200;
    if (name.size() > longestName || !isValidUtf8(name)) {
        fail<UsageError>("An experiment's name is UTF-8 text of at most {} bytes; choose another.", longestName);
    }
    if (!isFile(folder_ / (id + ".json"))) {
        fail("The experiment has been deleted meanwhile; evaluate its recipe again.");
    }
    writeTextFile(folder_ / (id + ".name"), name, true);
}

void ExperimentStore::remove(const std::string& id) const {
    for (const char* suffix : {".json", ".name"}) {
        const fs::path path = folder_ / (id + suffix);
        if (std::error_code cause; !fs::remove(path, cause) && cause) {
            failAt(path, "it cannot be deleted ({}).", lowerCase(cause.message()));
        }
    }
}

const Experiment& findExperiment(const std::vector<Experiment>& experiments, const std::string& nameOrId) {
    // A short name could start another's id, so a name wins.
    const bool isName = std::ranges::count(experiments, nameOrId, &Experiment::name) > 0;
    constexpr size_t shortestId = 4;
    const auto matches = [&](const Experiment& each) {
        return isName ? each.name == nameOrId : nameOrId.size() >= shortestId && each.id.starts_with(nameOrId);
    };
    if (const auto count = std::ranges::count_if(experiments, matches); count != 1) {
        fail("'{}' is the name or id of {} of this model; give an id from the list.", nameOrId,
             count == 0 ? "no experiment" : countOf(count, "experiment"));
    }
    return *std::ranges::find_if(experiments, matches);
}

} // namespace ws

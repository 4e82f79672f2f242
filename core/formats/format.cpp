#include "formats/format.h"

#include "base/text.h"
#include "formats/pytorch/reader.h"
#include "formats/safetensors.h"

#include <array>

namespace ws {
namespace {

using namespace std::string_view_literals;

constexpr std::array formats{
    Format{"pytorch", "PyTorch", "*.pt *.pth *.bin *.ckpt", isPyTorchZip, readPyTorchZip},
    Format{"safetensors", "safetensors", "*.safetensors", isSafetensors, readSafetensors},
};

struct Impostor {
    std::string_view start;
    std::string_view explanation;
};

constexpr std::string_view webPage = "it is an HTML page, not a model; download it again from the file's own link";

constexpr std::array impostors{
    Impostor{"version https://git-lfs", "it is a Git LFS pointer, not the model; run `git lfs pull` to fetch the data"},
    Impostor{"<!doctype html", webPage},
    Impostor{"<html", webPage},
    Impostor{"gguf", "it is a GGUF file, which Weightscope does not read; open the model that it was made from"},
    Impostor{"\x80\x02\x8a\x0al\xfc\x9c"sv,
             "it has PyTorch's pre-1.6 format, which Weightscope does not read; save it again with a newer PyTorch"},
};

} // namespace

std::span<const Format> readableFormats() {
    return formats;
}

void readWeightFile(const fs::path& path, Checkpoint& checkpoint) {
    const auto file = std::make_shared<const InputFile>(path);
    if (file->size() == 0) {
        failAt(path, "the file is empty; download or save it again.");
    }
    const std::string start = file->readString(0, std::min<int64_t>(file->size(), 64));
    const std::string text = lowerCase(start.substr(std::min(start.find_first_not_of(" \t\r\n"), start.size())));
    for (const Impostor& impostor : impostors) {
        if (text.starts_with(impostor.start)) {
            failAt(path, "{}.", impostor.explanation);
        }
    }
    const auto* format = std::ranges::find_if(formats, [&](const Format& each) { return each.recognises(start); });
    if (format == formats.end()) {
        failAt(path, "it is neither a safetensors nor a PyTorch zip file; open one of those, or a model folder.");
    }
    checkpoint.container.format = format->name;
    checkpoint.container.weightFiles.push_back(file);
    try {
        format->read(file, checkpoint);
    } catch (const SizeOverflow&) {
        failDamaged(path, "a size in it does not fit in 64 bits");
    }
}

} // namespace ws

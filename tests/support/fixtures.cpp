#include "support/fixtures.h"

#include "base/system.h"
#include "tensor/cast.h"

#include <cstring>
#include <fstream>
#include <random>

namespace ws::test {

std::vector<float> normalValues(int64_t count, unsigned seed) {
    std::mt19937 random(seed);
    std::normal_distribution<float> normal(0, 0.05F);
    std::vector<float> values(static_cast<size_t>(count));
    std::ranges::generate(values, [&] { return normal(random); });
    return values;
}

TensorPtr tensorOf(const Shape& shape, const std::vector<float>& values, DType dtype) {
    const auto* bytes = reinterpret_cast<const char*>(values.data());
    return castTensor(memoryTensor(DType::F32, shape, {bytes, bytes + values.size() * sizeof(float)}), dtype);
}

TensorPtr normalTensor(const Shape& shape, unsigned seed, DType dtype) {
    return tensorOf(shape, normalValues(elementCount(shape), seed), dtype);
}

std::vector<float> floatsOf(Job& job, const Tensor& tensor) {
    const std::string bytes = readAll(job, tensor);
    std::vector<float> values(static_cast<size_t>(tensor.elements()));
    elementType(tensor.dtype())
        .toFloats(reinterpret_cast<const std::byte*>(bytes.data()), tensor.elements(), values.data());
    return values;
}

void writeFile(const fs::path& path, std::string_view bytes) {
    fs::create_directories(path.parent_path());
    std::ofstream(path, std::ios::binary) << bytes;
}

void writeSafetensors(Job& job, const fs::path& path, const std::map<std::string, TensorPtr>& tensors) {
    std::vector<TensorEntry> entries;
    entries.reserve(tensors.size());
    for (const auto& [name, tensor] : tensors) {
        entries.push_back({name, tensor->dtype(), tensor->shape()});
    }
    const SafetensorsLayout layout = layOutSafetensors(entries, {});
    std::string file = layout.header;
    file.resize(static_cast<size_t>(layout.fileBytes));
    for (size_t index = 0; index < entries.size(); ++index) {
        std::ranges::copy(readAll(job, *tensors.at(entries[index].name)), file.begin() + layout.offsets[index]);
    }
    writeFile(path, file);
}

std::string safetensorsBytes(std::string_view header, size_t dataBytes) {
    const uint64_t length = header.size();
    return std::string(reinterpret_cast<const char*>(&length), sizeof length).append(header).append(dataBytes, '\0');
}

QStringList namesIn(const fs::path& folder) {
    return QDir(QString::fromStdString(folder))
        .entryList(QDir::AllEntries | QDir::Hidden | QDir::System | QDir::NoDotAndDotDot, QDir::Name);
}

int64_t bytesRead(const Model& model) {
    int64_t bytes = 0;
    for (const InputFilePtr& file : model.container.weightFiles) {
        bytes += file->bytesRead();
    }
    return bytes;
}

fs::path fakeFolder(const char* name) {
    return programFolder().parent_path() / "fakes" / name;
}

QString errorOf(const std::function<void()>& action) {
    try {
        action();
    } catch (const Error& error) {
        return error.what();
    }
    return {};
}

} // namespace ws::test

#pragma once

#include "model/model.h"
#include "support/registry.h"

#include <QTemporaryDir>
#include <QTest>

namespace ws::test {

/// A workspace, a job and a temporary folder.
struct Bench {
    explicit Bench(int threads = 2) : workspace(threads) {}

    fs::path path(const std::string& name) const { return fs::path(folder.path().toStdString()) / name; }

    Workspace workspace;
    Job job{workspace};
    QTemporaryDir folder;
};

std::vector<float> normalValues(int64_t count, unsigned seed);
TensorPtr tensorOf(const Shape& shape, const std::vector<float>& values, DType dtype = DType::F32);
TensorPtr normalTensor(const Shape& shape, unsigned seed, DType dtype = DType::F32);
std::vector<float> floatsOf(Job& job, const Tensor& tensor);

void writeFile(const fs::path& path, std::string_view bytes);
void writeSafetensors(Job& job, const fs::path& path, const std::map<std::string, TensorPtr>& tensors);
/// A safetensors file's bytes, whatever its header says.
std::string safetensorsBytes(std::string_view header, size_t dataBytes);

/// The names in a folder, hidden ones too, sorted.
QStringList namesIn(const fs::path& folder);
int64_t bytesRead(const Model& model);

/// The folder of one of the stand-ins in tests/fakes.
fs::path fakeFolder(const char* name);

/// The message of the Error that `action` throws, or empty.
QString errorOf(const std::function<void()>& action);

} // namespace ws::test

#define VERIFY_CONTAINS(text, part)                                                                                    \
    do {                                                                                                               \
        const QString& whole = (text);                                                                                 \
        QVERIFY2(whole.contains(part), qPrintable("'" + whole + "' lacks '" + (part) + "'"));                          \
    } while (false)

#define VERIFY_FAILS(statement, part) VERIFY_CONTAINS(ws::test::errorOf([&] { statement; }), part)

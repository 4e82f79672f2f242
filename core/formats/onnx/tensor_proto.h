#pragma once

#include "formats/onnx/graph.h"
#include "formats/onnx/protobuf_reader.h"

namespace ws::onnx {

/// Reads the fields that hold tensors. Each gives a constant without values for text, and for one whose file is
/// missing.
class TensorProtoReader {
public:
    TensorProtoReader(ProtobufReader& input, fs::path path, Container& container)
        : input_(input), path_(std::move(path)), container_(container) {}

    Constant dense();
    Constant sparse();

private:
    struct Fields;

    Constant constantOf(const Fields& fields);
    TensorPtr bytesOf(const Fields& fields, int64_t bytes, int64_t unit);
    std::optional<FileRegion> externalData(const Fields& fields, int64_t bytes);

    ProtobufReader& input_;
    fs::path path_;
    Container& container_;
    std::map<std::string, InputFilePtr> dataFiles_;
};

} // namespace ws::onnx

#include "formats/onnx/tensor_proto.h"

#include "base/paths.h"
#include "formats/folder_names.h"
#include "formats/refusals.h"
#include "tensor/layout.h"
#include "tensor/quantized.h"
#include "tensor/sparse.h"

namespace ws::onnx {
namespace {

/// By TensorProto's DataType.
constexpr std::array<std::string_view, 27> typeNames{
    "",          "float32",    "uint8",       "int8",           "uint16",          "int16",       "int32",
    "int64",     "string",     "bool",        "float16",        "float64",         "uint32",      "uint64",
    "complex64", "complex128", "bfloat16",    "float8_e4m3fn",  "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz",
    "uint4",     "int4",       "float4_e2m1", "float8_e8m0fnu", "uint2",           "int2"};

enum TensorField : uint8_t {
    Dims = 1,
    DataType = 2,
    FloatData = 4,
    Int32Data = 5,
    Int64Data = 7,
    TensorName = 8,
    RawData = 9,
    DoubleData = 10,
    Uint64Data = 11,
    ExternalData = 13,
};

/// Each number holds `unit` bytes of the tensor, whatever its own width.
TensorPtr bytesOfVarints(const FileRegion& region, int64_t bytes, int64_t unit) {
    const Key key = makeKey("varints", region.file->identity(), region.start, bytes, unit);
    return makeTensor(DType::U8, {bytes}, key, [=](Job& job) {
        ProtobufReader input(job, region);
        std::string decoded;
        while (std::ssize(decoded) < bytes) {
            const uint64_t number = input.nextPacked();
            decoded.append(reinterpret_cast<const char*>(&number), static_cast<size_t>(unit));
        }
        return memoryTensor(DType::U8, {bytes}, std::move(decoded))->prepare(job);
    });
}

TensorPtr narrowCodes(const TensorPtr& bytes, std::string_view type, int bits, const Shape& shape) {
    if (type == "float4_e2m1") {
        return blockDecodedTensor(bytes, shape, "float4", float4Pairs);
    }
    const TensorPtr codes = reshaped(unpackedCodes(bytes, bits, elementCount(shape)), shape);
    return type.starts_with('u') ? codes : signedCodes(codes, bits);
}

} // namespace

struct TensorProtoReader::Fields {
    std::string name;
    Shape shape;
    int64_t type = 0;
    FileRegion data;
    bool hasVarints = false;
    std::map<std::string, std::string> external;

    std::optional<int64_t> externalSize(const std::string& key) const {
        return external.contains(key) ? std::optional(parseSize(external.at(key)).value_or(-1)) : std::nullopt;
    }
};

Constant TensorProtoReader::dense() {
    Fields fields;
    input_.message([&](int field) {
        if (field == Dims) {
            input_.addIntegers(fields.shape, limits::rank);
        } else if (field == DataType) {
            fields.type = input_.integer();
        } else if (field == TensorName) {
            fields.name = input_.text();
        } else if (field == ExternalData) {
            std::array<std::string, 2> entry;
            input_.message([&](int part) { entry.at(part == 1 ? 0 : 1) = input_.text(); });
            fields.external[entry[0]] = entry[1];
        } else if (const bool isVarint = field == Int32Data || field == Int64Data || field == Uint64Data;
                   isVarint || field == FloatData || field == DoubleData || field == RawData) {
            fields.data = input_.skippedBytes();
            fields.hasVarints = isVarint;
        }
    });
    if (std::ranges::any_of(fields.shape, [](int64_t length) { return length < 0; })) {
        failDamaged(path_, "tensor '{}' has a negative dimension", fields.name);
    }
    return constantOf(fields);
}

Constant TensorProtoReader::constantOf(const Fields& fields) {
    const bool isKnown = fields.type > 0 && fields.type < std::ssize(typeNames);
    Constant constant{fields.name, nullptr, nullptr,
                      isKnown ? std::string(typeNames.at(static_cast<size_t>(fields.type)))
                              : fmt::format("type {}", fields.type)};
    if (!isKnown) {
        constant.values = constant.stored = undecodedTensor(
            path_, fields.name, fields.shape, "Weightscope has no decoder for ONNX's " + constant.typeName);
    } else if (const ElementType* type = findElementType(&ElementType::name, constant.typeName)) {
        const TensorPtr bytes =
            bytesOf(fields, checkedMul(elementCount(fields.shape), type->bytes), std::min<int64_t>(type->bytes, 8));
        constant.values = constant.stored = bytes ? viewOfBytes(bytes, 0, type->id, fields.shape) : nullptr;
    } else if (constant.typeName != "string") {
        const int bits = contains(constant.typeName, "4") ? 4 : 2;
        constant.stored = bytesOf(fields, ceilDiv(elementCount(fields.shape), 8 / bits), 1);
        constant.values =
            constant.stored ? narrowCodes(constant.stored, constant.typeName, bits, fields.shape) : nullptr;
    }
    return constant;
}

TensorPtr TensorProtoReader::bytesOf(const Fields& fields, int64_t bytes, int64_t unit) {
    if (bytes == 0) {
        return memoryTensor(DType::U8, {0}, "");
    }
    const bool isExternal = fields.external.contains("location");
    const std::optional<FileRegion> data = isExternal ? externalData(fields, bytes) : fields.data;
    if (!data) {
        return nullptr;
    }
    const bool hasVarints = fields.hasVarints && !isExternal;
    if (hasVarints ? data->bytes < bytes / unit : data->bytes != bytes) {
        failDamaged(path_, "tensor '{}' of {} needs {} bytes and has {}", fields.name, formatShape(fields.shape), bytes,
                    data->bytes);
    }
    return hasVarints ? bytesOfVarints(*data, bytes, unit) : fileTensor(data->file, data->start, DType::U8, {bytes});
}

std::optional<FileRegion> TensorProtoReader::externalData(const Fields& fields, int64_t bytes) {
    const std::string& location = fields.external.at("location");
    if (!staysInFolder(location)) {
        failAt(path_, "it puts '{}' in '{}', which is no file of this folder; keep the data beside the model.",
               fields.name, location);
    }
    const auto [known, isNew] = dataFiles_.try_emplace(location);
    InputFilePtr& file = known->second;
    if (const fs::path path = path_.parent_path() / location; isNew && isMissing(path)) {
        container_.damage.push_back(fmt::format("{}: its data file {} is missing; download it into the same folder.",
                                                path_.string(), location));
    } else if (isNew) {
        file = container_.weightFiles.emplace_back(std::make_shared<const InputFile>(path));
    }
    const FileRegion region{file, fields.externalSize("offset").value_or(0),
                            fields.externalSize("length").value_or(bytes)};
    if (region.start < 0 || region.bytes < 0) {
        failDamaged(path_, "tensor '{}' lacks a valid offset or length", fields.name);
    }
    const int64_t end = checkedAdd(region.start, region.bytes);
    if (file && end > file->size() && container_.damage.empty()) {
        container_.damage.push_back(file->truncation(end));
    }
    return file && end <= file->size() ? std::optional(region) : std::nullopt;
}

Constant TensorProtoReader::sparse() {
    std::array<Constant, 2> parts; // The values and their places
    Shape shape;
    input_.message([&](int field) {
        if (field == 1 || field == 2) {
            parts.at(static_cast<size_t>(field - 1)) = dense();
        } else if (field == 3) {
            input_.addIntegers(shape, limits::rank);
        }
    });
    Constant& constant = parts[0];
    const TensorPtr places = parts[1].values;
    if (!constant.values || !places || std::ranges::any_of(shape, [](int64_t length) { return length < 0; })) {
        failDamaged(path_, "the sparse tensor '{}' lacks its values, indices or shape", constant.name);
    }
    // A place is a row of coordinates, or one index into the flattened tensor.
    const bool isFlat = places->shape().size() < 2;
    const TensorPtr dense =
        denseTensor({isFlat ? Shape{elementCount(shape)} : shape, constant.values,
                     isFlat ? reshaped(places, {1, places->elements()}) : transposed(places)},
                    fmt::format("{}: the sparse tensor '{}' has an index out of range; save it again.", path_.string(),
                                constant.name));
    if (!dense) {
        failDamaged(path_, "the parts of the sparse tensor '{}' do not fit together", constant.name);
    }
    constant.values = reshaped(dense, shape);
    return constant;
}

} // namespace ws::onnx

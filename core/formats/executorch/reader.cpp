#include "formats/executorch/reader.h"

#include "formats/executorch/flat_table.h"
#include "formats/folder_names.h"
#include "formats/format.h"
#include "formats/refusals.h"
#include "tensor/layout.h"

#include <set>

namespace ws {
namespace executorch {
namespace {

// The positions of the fields in program.fbs and flat_tensor.fbs. A union takes two: its type, then its table.
enum ProgramField : uint8_t {
    Plans = 1,
    InlineConstants,
    InlineDelegateData,
    Segments,
    ConstantSegment,
    MutableSegments,
    NamedData
};
enum PlanField : uint8_t { PlanName = 0, Values = 2, Chains = 5, Operators, Delegates };
enum TensorField : uint8_t { ScalarType = 0, Sizes = 2, DimOrder, BufferIndex = 5, Allocation, ExtraInfo = 9 };
enum DataFileField : uint8_t { DataSegments = 1, DataEntries };
constexpr uint8_t tensorValue = 5;
constexpr uint8_t kernelCall = 1;

const ElementType* elementTypeOf(int8_t scalarType) {
    constexpr std::array<std::string_view, 30> names{"uint8",
                                                     "int8",
                                                     "int16",
                                                     "int32",
                                                     "int64",
                                                     "float16",
                                                     "float32",
                                                     "float64",
                                                     "",
                                                     "complex64",
                                                     "complex128",
                                                     "bool",
                                                     "int8",
                                                     "uint8",
                                                     "int32",
                                                     "bfloat16",
                                                     "",
                                                     "",
                                                     "",
                                                     "",
                                                     "",
                                                     "",
                                                     "",
                                                     "float8_e5m2",
                                                     "float8_e4m3fn",
                                                     "float8_e5m2fnuz",
                                                     "float8_e4m3fnuz",
                                                     "uint16",
                                                     "uint32",
                                                     "uint64"};
    return scalarType >= 0 && scalarType < std::ssize(names)
               ? findElementType(&ElementType::name, names.at(static_cast<size_t>(scalarType)))
               : nullptr;
}

/// A FlatBuffer and its segments. A header after the identifier says where each ends and begins.
class SegmentedFile {
public:
    SegmentedFile(const InputFilePtr& file, int segmentsField)
        : file_(file), header_(headerOf(*file)), buffer_(file, header_[0]), root_(FlatTable::rootOf(buffer_)),
          segments_(root_.tables(segmentsField)) {}

    const FlatTable& root() const { return root_; }

    template <typename Item>
    const Item& itemOf(const std::vector<Item>& items, uint64_t index) const {
        if (index >= items.size()) {
            failDamaged(file_->path(), "it refers to data that it does not have");
        }
        return items[index];
    }

    FileRegion segment(uint64_t index, int64_t skipped = 0) const {
        const FlatTable& table = itemOf(segments_, index);
        const auto offset = table.number<int64_t>(0);
        const auto bytes = table.number<int64_t>(1);
        if (std::min({offset, skipped, header_[1]}) < 0 || skipped > bytes) {
            failDamaged(file_->path(), "a segment lacks a valid offset or size");
        }
        const int64_t start = checkedAdd(header_[1], offset);
        file_->requireSize(bytes > 0 ? checkedAdd(start, bytes) : 0);
        return {file_, start + skipped, bytes - skipped};
    }

    /// `order` lists the dimensions from the outermost in memory.
    TensorPtr tensor(const std::string& name, const FileRegion& data, int8_t scalarType, const Shape& shape,
                     const Shape& order) const {
        Shape strides(shape.size(), -1);
        int64_t stride = 1;
        for (const int64_t dimension : std::vector(order.rbegin(), order.rend())) {
            const int64_t length = itemOf(shape, static_cast<uint64_t>(dimension));
            strides[static_cast<size_t>(dimension)] = std::exchange(stride, checkedMul(stride, length));
        }
        const auto isNegative = [](int64_t number) { return number < 0; };
        if (shape.size() > limits::rank || order.size() != shape.size() || std::ranges::any_of(strides, isNegative) ||
            std::ranges::any_of(shape, isNegative)) {
            failDamaged(file_->path(), "tensor '{}' lacks a valid shape", name);
        }
        const ElementType* type = elementTypeOf(scalarType);
        if (type == nullptr || !data.file) {
            return undecodedTensor(file_->path(), name, shape,
                                   type == nullptr ? "its type is not known"
                                                   : "no .ptd file beside the program holds it");
        }
        if (checkedMul(stride, type->bytes) > data.bytes) {
            failDamaged(data.file->path(), "tensor '{}' reaches past its segment", name);
        }
        return stridedView(fileTensor(data.file, data.start, type->id, {stride}), shape, strides);
    }

private:
    /// The FlatBuffer's end, and where the segments' offsets count from.
    static std::array<int64_t, 2> headerOf(const InputFile& file) {
        const std::string start = startOf(file);
        std::array<int64_t, 3> numbers{};
        const bool isData = start.substr(8).starts_with("FH");
        if (!isData && !start.substr(8).starts_with("eh")) {
            return {file.size(), 0};
        }
        file.requireSize(16 + sizeof numbers);
        file.read(16, sizeof numbers, numbers.data());
        return isData ? std::array{checkedAdd(numbers[0], numbers[1]), numbers[2]} : std::array{numbers[0], numbers[1]};
    }

    InputFilePtr file_;
    std::array<int64_t, 2> header_;
    FlatBuffer buffer_;
    FlatTable root_;
    std::vector<FlatTable> segments_;
};

class Lister {
public:
    Lister(Job& job, Checkpoint& checkpoint) : job_(job), checkpoint_(checkpoint) {}

    void listDataFile(const InputFilePtr& file) {
        const SegmentedFile data(file, DataSegments);
        for (const FlatTable& entry : data.root().tables(DataEntries)) {
            const std::string name = entry.text(0);
            const FileRegion region = data.segment(entry.number<uint32_t>(1));
            if (const FlatTable layout = entry.table(2)) {
                add({name, data.tensor(name, region, layout.number<int8_t>(0), layout.numbers<int32_t>(1),
                                       layout.numbers<uint8_t>(2))});
            } else {
                addOpaque(name, region);
            }
        }
    }

    void listProgram(const InputFilePtr& file) {
        const SegmentedFile program(file, Segments);
        const FlatTable& root = program.root();
        constantOffsets_ = root.table(ConstantSegment).numbers<int64_t>(1);
        inlineConstants_ = root.tables(InlineConstants);
        path_ = file->path();
        for (const FlatTable& plan : root.tables(Plans)) {
            listValues(program, plan);
            for (int index = 0; const FlatTable& delegate : plan.tables(Delegates)) {
                const FlatTable place = delegate.table(1);
                const auto at = place.number<uint32_t>(1);
                addOpaque(fmt::format("{}.{}_{}", plan.text(PlanName), delegate.text(0), index++),
                          place.number<int8_t>(0) != 0 ? program.segment(at)
                                                       : program.itemOf(root.tables(InlineDelegateData), at).bytes(0));
            }
        }
        for (const FlatTable& entry : root.tables(NamedData)) {
            addOpaque(entry.text(0), program.segment(entry.number<uint32_t>(1)));
        }
    }

    void warn() {
        if (opaqueBytes_ > 0) {
            checkpoint_.container.doubt(
                fmt::format("The counts leave out {} that delegates hold in layouts of their own. "
                            "Those are listed as bytes.",
                            formatBytes(opaqueBytes_)));
        }
        if (!perhapsCodes_.empty()) {
            checkpoint_.container.doubt(fmt::format("The counts are uncertain, since these matrices of integers may be "
                                                    "quantized weights, and are listed as stored: {}.",
                                                    listSome(perhapsCodes_)));
        }
    }

private:
    void add(StoredTensor tensor) {
        job_.throwIfCancelled();
        const Tensor& values = *tensor.values;
        // Methods share their constants.
        if (!names_.insert(tensor.name).second) {
            return;
        }
        if (elementType(values.dtype()).kind == NumberKind::Integer && bytesOf(values.dtype()) == 1 &&
            values.shape().size() > 1) {
            perhapsCodes_.push_back(tensor.name);
        }
        checkpoint_.tensors.push_back(std::move(tensor));
    }

    void addOpaque(const std::string& name, const FileRegion& region) {
        opaqueBytes_ = checkedAdd(opaqueBytes_, region.bytes);
        add({name, fileTensor(region.file, region.start, DType::U8, {region.bytes}), {}, StoredTensor::Use::Buffer});
    }

    /// The values that are the running means and variances of batch norms.
    static std::set<int64_t> statisticsIn(const FlatTable& plan) {
        const std::vector<FlatTable> operators = plan.tables(Operators);
        std::set<int64_t> statistics;
        for (const FlatTable& chain : plan.tables(Chains)) {
            for (const FlatTable& instruction : chain.tables(2)) {
                const FlatTable call = instruction.table(1);
                const size_t index = instruction.number<uint8_t>(0) == kernelCall ? call.number<uint32_t>(0) : SIZE_MAX;
                if (index < operators.size() && contains(operators[index].text(0), "batch_norm_legit_no_training")) {
                    std::vector<int64_t> arguments = call.numbers<int32_t>(1);
                    arguments.resize(5, -1);
                    statistics.insert(arguments.begin() + 3, arguments.end());
                }
            }
        }
        return statistics;
    }

    void listValues(const SegmentedFile& program, const FlatTable& plan) {
        const std::set<int64_t> statistics = statisticsIn(plan);
        int64_t position = -1;
        for (const FlatTable& value : plan.tables(Values)) {
            ++position;
            if (value.number<uint8_t>(0) != tensorValue) {
                continue;
            }
            const FlatTable tensor = value.table(1);
            const auto index = tensor.number<uint32_t>(BufferIndex);
            const bool isExternal = tensor.table(ExtraInfo).number<int8_t>(2) != 0;
            // One that has memory planned for it is an activation or a cache.
            if ((index == 0 && !isExternal) || tensor.table(Allocation)) {
                continue;
            }
            std::string name = tensor.table(ExtraInfo).text(1);
            name = name.empty() ? fmt::format("constant_{}", index) : name;
            const FileRegion data = isExternal ? externalData(name)
                                    : constantOffsets_.empty()
                                        ? program.itemOf(inlineConstants_, index).bytes(0)
                                        : program.segment(program.root().table(ConstantSegment).number<uint32_t>(0),
                                                          program.itemOf(constantOffsets_, index));
            const TensorPtr values = program.tensor(name, data, tensor.number<int8_t>(ScalarType),
                                                    tensor.numbers<int32_t>(Sizes), tensor.numbers<uint8_t>(DimOrder));
            const bool isBuffer = statistics.contains(position) || values->shape().empty();
            add({name, values, {}, isBuffer ? StoredTensor::Use::Buffer : StoredTensor::Use::Unknown});
        }
    }

    /// Without a file if no data file has it.
    FileRegion externalData(const std::string& name) {
        for (const std::string& other :
             std::exchange(hasSearched_, true) ? std::vector<std::string>() : namesIn(folderOf(path_))) {
            if (other.ends_with(".ptd")) {
                const SegmentedFile data(std::make_shared<const InputFile>(folderOf(path_) / other), DataSegments);
                for (const FlatTable& entry : data.root().tables(DataEntries)) {
                    external_.emplace(entry.text(0), data.segment(entry.number<uint32_t>(1)));
                }
            }
        }
        const auto [first, end] = external_.equal_range(name);
        if (first == end) {
            return {};
        }
        if (const auto second = std::next(first); second != end) {
            failAt(path_, "both {} and {} hold its '{}'; keep only its own data file beside it, or open that file.",
                   first->second.file->path().filename().string(), second->second.file->path().filename().string(),
                   name);
        }
        if (std::vector<InputFilePtr>& files = checkpoint_.container.weightFiles;
            std::ranges::count(files, first->second.file) == 0) {
            files.push_back(first->second.file);
        }
        return first->second;
    }

    Job& job_;
    Checkpoint& checkpoint_;
    fs::path path_;
    std::vector<int64_t> constantOffsets_;
    std::vector<FlatTable> inlineConstants_;
    std::multimap<std::string, FileRegion> external_;
    std::set<std::string> names_;
    std::vector<std::string> perhapsCodes_;
    int64_t opaqueBytes_ = 0;
    bool hasSearched_ = false;
};

} // namespace
} // namespace executorch

bool isExecuTorch(std::string_view firstBytes) {
    return firstBytes.size() >= 8 && (matchesGlob("ET[0-9][0-9]", std::string(firstBytes.substr(4, 4))) ||
                                      matchesGlob("FT[0-9][0-9]", std::string(firstBytes.substr(4, 4))));
}

void readExecuTorch(Job& job, const InputFilePtr& file, Checkpoint& checkpoint) {
    const std::string version = file->readString(4, 4);
    if (!isOneOf(version, {"ET12", "FT01"})) {
        failNotUnderstood(file->path(), "it has version {} of ExecuTorch's format", version);
    }
    executorch::Lister lister(job, checkpoint);
    version.starts_with('E') ? lister.listProgram(file) : lister.listDataFile(file);
    lister.warn();
}

} // namespace ws

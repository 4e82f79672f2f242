#include "formats/onnx/protobuf_reader.h"

#include "formats/refusals.h"

#include <google/protobuf/wire_format_lite.h>

namespace ws {

using WireFormat = google::protobuf::internal::WireFormatLite;

class ProtobufReader::Source final : public google::protobuf::io::CopyingInputStream {
public:
    explicit Source(FileRegion region) : rest_(std::move(region)) {}

    int Read(void* buffer, int size) override {
        const int64_t start = rest_.start;
        const int count = Skip(size);
        rest_.file->read(start, count, buffer);
        return count;
    }

    int Skip(int wanted) override {
        const int64_t count = std::min<int64_t>(wanted, rest_.bytes);
        rest_.start += count;
        rest_.bytes -= count;
        return static_cast<int>(count);
    }

private:
    FileRegion rest_;
};

ProtobufReader::ProtobufReader(const Job& job, const FileRegion& region)
    : job_(job), region_(region), buffered_(new Source(region)), input_(&buffered_) {
    buffered_.SetOwnsCopyingStream(true);
    if (region.bytes >= INT_MAX) {
        failAt(region.file->path(), "it passes the limit of 2 GB that ONNX has; save the weights as external data.");
    }
    input_.PushLimit(static_cast<int>(region.bytes));
}

void ProtobufReader::require(bool holds) const {
    if (!holds) {
        failDamaged(region_.file->path(), "a field near byte {} is not valid",
                    region_.start + input_.CurrentPosition());
    }
}

void ProtobufReader::fields(const Visit& visit) {
    while (input_.BytesUntilLimit() > 0) {
        job_.throwIfCancelled();
        // A subgraph lies within an attribute, a node and a graph.
        if (++fieldsSeen_ > limits::graphObjects || depth_ > 3 * limits::graphDepth) {
            failAt(region_.file->path(), "its graph passes the limit of {} fields or {} levels; save a part of it.",
                   formatCount(limits::graphObjects), limits::graphDepth);
        }
        const uint32_t tag = unreadTag_ = input_.ReadTag();
        require(tag != 0);
        visit(WireFormat::GetTagFieldNumber(tag));
        require(std::exchange(unreadTag_, 0) == 0 || WireFormat::SkipField(&input_, tag));
    }
}

int ProtobufReader::length() {
    int bytes = 0;
    require(WireFormat::GetTagWireType(std::exchange(unreadTag_, 0)) == WireFormat::WIRETYPE_LENGTH_DELIMITED &&
            input_.ReadVarintSizeAsInt(&bytes));
    if (depth_ == 0) {
        region_.file->requireSize(region_.start + input_.CurrentPosition() + bytes);
    }
    require(bytes <= input_.BytesUntilLimit());
    return bytes;
}

void ProtobufReader::message(const Visit& visit) {
    const int outer = input_.PushLimit(length());
    ++depth_;
    fields(visit);
    --depth_;
    input_.PopLimit(outer);
}

uint64_t ProtobufReader::nextPacked() {
    uint64_t number = 0;
    require(input_.ReadVarint64(&number));
    return number;
}

int64_t ProtobufReader::integer() {
    require(WireFormat::GetTagWireType(std::exchange(unreadTag_, 0)) == WireFormat::WIRETYPE_VARINT);
    return static_cast<int64_t>(nextPacked());
}

void ProtobufReader::addIntegers(std::vector<int64_t>& integers, size_t most) {
    if (WireFormat::GetTagWireType(unreadTag_) == WireFormat::WIRETYPE_VARINT) {
        integers.push_back(integer());
    } else {
        const int outer = input_.PushLimit(length());
        while (input_.BytesUntilLimit() > 0 && integers.size() <= most) {
            integers.push_back(static_cast<int64_t>(nextPacked()));
        }
        input_.PopLimit(outer);
    }
    require(integers.size() <= most);
}

std::string ProtobufReader::text() {
    const int bytes = length();
    std::string text;
    require(bytes > UINT16_MAX ? input_.Skip(bytes) : input_.ReadString(&text, bytes));
    return asUtf8(text);
}

FileRegion ProtobufReader::skippedBytes() {
    const int bytes = length();
    FileRegion region{region_.file, region_.start + input_.CurrentPosition(), bytes};
    require(input_.Skip(bytes));
    return region;
}

} // namespace ws

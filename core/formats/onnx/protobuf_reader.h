#pragma once

#include "base/file.h"
#include "base/job.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

namespace ws {

/// Walks the fields of a Protocol Buffers file. Generated classes would load every tensor, and this skips their bytes.
class ProtobufReader {
public:
    /// Gets a field's number, and may read the field with one of the calls below. Otherwise it is skipped.
    using Visit = std::function<void(int field)>;

    ProtobufReader(const Job& job, const FileRegion& region);

    /// The fields up to the end of the message or file.
    void fields(const Visit& visit);

    void message(const Visit& visit);
    int64_t integer();
    /// One of a repeated field, or all if they are packed. Fails past `most`.
    void addIntegers(std::vector<int64_t>& integers, size_t most);
    /// Empty past the longest name.
    std::string text();
    /// Where the bytes of the field are.
    FileRegion skippedBytes();

    /// Where the region is nothing but a packed field's numbers.
    uint64_t nextPacked();

private:
    class Source;

    int length();
    void require(bool holds) const;

    const Job& job_;
    FileRegion region_;
    google::protobuf::io::CopyingInputStreamAdaptor buffered_;
    google::protobuf::io::CodedInputStream input_;
    uint32_t unreadTag_ = 0;
    int64_t fieldsSeen_ = 0;
    int depth_ = 0;
};

} // namespace ws

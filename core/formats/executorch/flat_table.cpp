#include "formats/executorch/flat_table.h"

#include "formats/refusals.h"

namespace ws {
namespace {

std::vector<uint8_t> flatBufferBytes(const InputFile& file, int64_t count) {
    file.requireSize(count);
    if (count < 0 || count > limits::programBytes) {
        failAt(file.path(), "its program passes the limit of {}; export it with its constants in segments.",
               formatBytes(limits::programBytes));
    }
    std::vector<uint8_t> bytes(static_cast<size_t>(count));
    file.read(0, count, bytes.data());
    return bytes;
}

} // namespace

FlatBuffer::FlatBuffer(InputFilePtr file, int64_t bytes)
    : file_(std::move(file)), bytes_(flatBufferBytes(*file_, bytes)),
      verifier_(bytes_.data(), bytes_.size(), limits::graphDepth, limits::graphObjects) {}

void FlatBuffer::require(bool holds) const {
    if (!holds) {
        failDamaged(file_->path(), "a table of its program is not valid");
    }
}

void FlatBuffer::spend(size_t objects) {
    objects_ += static_cast<int64_t>(objects);
    if (objects_ >= limits::graphObjects) {
        failAt(file_->path(), "its program passes the limit of {} objects; export a part of it.",
               formatCount(limits::graphObjects));
    }
}

FlatTable::FlatTable(FlatBuffer& buffer, const uint8_t* table)
    : buffer_(&buffer), table_(reinterpret_cast<const flatbuffers::Table*>(table)) {
    buffer.spend(1);
    buffer.require(table == nullptr || (buffer.verifier_.VerifyTableStart(table) && buffer.verifier_.EndTable()));
}

FlatTable FlatTable::rootOf(FlatBuffer& buffer) {
    const flatbuffers::uoffset_t offset = buffer.verifier_.VerifyOffset(0);
    buffer.require(offset != 0);
    return {buffer, buffer.bytes_.data() + offset};
}

const uint8_t* FlatTable::pointerAt(int field) const {
    buffer_->require(table_ == nullptr || table_->VerifyOffset(buffer_->verifier_, slotOf(field)));
    return table_ != nullptr ? table_->GetPointer<const uint8_t*>(slotOf(field)) : nullptr;
}

std::string FlatTable::text(int field) const {
    const flatbuffers::Vector<char>* letters = vectorAt<char>(field);
    const size_t length = letters != nullptr ? std::min<size_t>(letters->size(), UINT16_MAX) : 0;
    buffer_->spend(length / 8);
    return letters != nullptr ? asUtf8({letters->data(), length}) : "";
}

FileRegion FlatTable::bytes(int field) const {
    const flatbuffers::Vector<uint8_t>* items = vectorAt<uint8_t>(field);
    return items != nullptr ? FileRegion{buffer_->file_, items->data() - buffer_->bytes_.data(), items->size()}
                            : FileRegion{buffer_->file_};
}

FlatTable FlatTable::table(int field) const {
    return {*buffer_, pointerAt(field)};
}

std::vector<FlatTable> FlatTable::tables(int field) const {
    const auto* offsets = vectorAt<flatbuffers::uoffset_t>(field);
    std::vector<FlatTable> all;
    for (flatbuffers::uoffset_t index = 0; offsets != nullptr && index < offsets->size(); ++index) {
        const uint8_t* place = offsets->Data() + index * sizeof index;
        const flatbuffers::uoffset_t offset = buffer_->verifier_.VerifyOffset(place, 0);
        buffer_->require(offset != 0);
        all.push_back({*buffer_, place + offset});
    }
    return all;
}

} // namespace ws

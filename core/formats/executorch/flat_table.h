#pragma once

#include "base/file.h"

#include <flatbuffers/flatbuffers.h>

namespace ws {

/// A FlatBuffer at the start of a file, whose fields are verified as they are read.
class FlatBuffer {
public:
    FlatBuffer(InputFilePtr file, int64_t bytes);

private:
    friend class FlatTable;

    void require(bool holds) const;
    /// A few bytes can refer to one long vector many times.
    void spend(size_t objects);

    InputFilePtr file_;
    std::vector<uint8_t> bytes_;
    flatbuffers::Verifier verifier_;
    int64_t objects_ = 0;
};

/// A field is named by its position in the schema's table. One that is absent gives zero or nothing, as do all of an
/// absent table.
class FlatTable {
public:
    static FlatTable rootOf(FlatBuffer& buffer);

    explicit operator bool() const { return table_ != nullptr; }

    template <typename Number>
    Number number(int field) const {
        buffer_->require(table_ == nullptr ||
                         table_->VerifyField<Number>(buffer_->verifier_, slotOf(field), sizeof(Number)));
        return table_ != nullptr ? table_->GetField<Number>(slotOf(field), 0) : 0;
    }

    template <typename Number>
    std::vector<int64_t> numbers(int field) const {
        const flatbuffers::Vector<Number>* items = vectorAt<Number>(field);
        std::vector<int64_t> all(items != nullptr ? items->size() : 0);
        buffer_->spend(all.size());
        for (flatbuffers::uoffset_t index = 0; index < all.size(); ++index) {
            Number item = 0; // The verifier does not see to the alignment of wide items.
            std::memcpy(&item, items->Data() + index * sizeof item, sizeof item);
            all[index] = static_cast<int64_t>(item);
        }
        return all;
    }

    std::string text(int field) const;
    /// Where a vector of bytes lies in the file.
    FileRegion bytes(int field) const;
    FlatTable table(int field) const;
    std::vector<FlatTable> tables(int field) const;

private:
    FlatTable(FlatBuffer& buffer, const uint8_t* table);

    static flatbuffers::voffset_t slotOf(int field) {
        return flatbuffers::FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(field));
    }

    const uint8_t* pointerAt(int field) const;

    template <typename Item>
    const flatbuffers::Vector<Item>* vectorAt(int field) const {
        const auto* items = reinterpret_cast<const flatbuffers::Vector<Item>*>(pointerAt(field));
        buffer_->require(buffer_->verifier_.VerifyVector(items));
        return items;
    }

    FlatBuffer* buffer_;
    const flatbuffers::Table* table_;
};

} // namespace ws

#include "tokenizer/sentencepiece.h"

#include "base/error.h"

#include <cstring>

namespace ws {
namespace {

/// The fields of one protobuf message, in order.
class Fields {
public:
    struct Field {
        uint64_t number = 0;
        uint64_t integer = 0;
        std::string_view bytes{};
    };

    Fields(std::string_view bytes, const fs::path& path) : rest_(bytes), path_(path) {}

    bool atEnd() const { return rest_.empty(); }

    Field next() {
        const uint64_t tag = varint();
        switch (tag & 7) {
        case 0:
            return {tag >> 3, varint()};
        case 1:
            return {tag >> 3, 0, take(8)};
        case 2:
            return {tag >> 3, 0, take(varint())};
        case 5:
            return {tag >> 3, 0, take(4)};
        default:
            failMalformed();
        }
    }

private:
    [[noreturn]] void failMalformed() const {
        failDamaged(path_, "it is neither a whole SentencePiece model nor a tiktoken list");
    }

    std::string_view take(uint64_t count) {
        if (count > rest_.size()) {
            failMalformed();
        }
        const std::string_view taken = rest_.substr(0, count);
        rest_.remove_prefix(count);
        return taken;
    }

    uint64_t varint() {
        uint64_t value = 0;
        for (unsigned shift = 0; shift < 64; shift += 7) {
            const auto byte = static_cast<uint8_t>(take(1)[0]);
            value |= uint64_t{byte & 0x7FU} << shift;
            if (byte < 0x80) {
                return value;
            }
        }
        failMalformed();
    }

    std::string_view rest_;
    const fs::path& path_;
};

void addPiece(Fields fields, SentencePieceModel& model, const fs::path& path) {
    constexpr uint64_t textField = 1;
    constexpr uint64_t scoreField = 2;
    constexpr uint64_t typeField = 3;
    std::string_view piece;
    float score = 0;
    int64_t type = 1;
    while (!fields.atEnd()) {
        const Fields::Field field = fields.next();
        piece = field.number == textField ? field.bytes : piece;
        type = field.number == typeField ? static_cast<int64_t>(field.integer) : type;
        if (field.number == scoreField && field.bytes.size() == sizeof score) {
            std::memcpy(&score, field.bytes.data(), sizeof score);
        }
    }
    appendToken(model.tokens, typedToken(std::ssize(model.tokens), piece, type, {}), path);
    model.scores.push_back(score);
}

void readTrainer(Fields fields, SentencePieceModel& model) {
    constexpr uint64_t algorithmField = 3;
    constexpr uint64_t suffixField = 24;
    constexpr uint64_t bytesField = 35;
    constexpr uint64_t firstPieceField = 46;
    constexpr uint64_t lastPieceField = 47;
    while (!fields.atEnd()) {
        const Fields::Field field = fields.next();
        if (field.number == algorithmField) {
            using enum SentencePieceModel::Algorithm;
            model.algorithm = field.integer == 1 ? Unigram : field.integer == 2 ? Bpe : Other;
        } else if (field.number == suffixField) {
            model.endsWordsWithSpace = field.integer != 0;
        } else if (field.number == bytesField) {
            model.fallsBackOnBytes = field.integer != 0;
        } else if (field.number == firstPieceField || field.number == lastPieceField) {
            (field.number == firstPieceField ? model.firstPiece : model.lastPiece) = field.bytes;
        }
    }
}

void readNormalizer(Fields fields, SentencePieceModel& model) {
    constexpr uint64_t characterMapField = 2;
    constexpr uint64_t prefixField = 3;
    constexpr uint64_t squeezeField = 4;
    constexpr uint64_t markSpacesField = 5;
    while (!fields.atEnd()) {
        const Fields::Field field = fields.next();
        model.addsSpace = field.number == prefixField ? field.integer != 0 : model.addsSpace;
        model.squeezesSpaces = field.number == squeezeField ? field.integer != 0 : model.squeezesSpaces;
        model.marksSpaces = field.number == markSpacesField ? field.integer != 0 : model.marksSpaces;
        if (field.number == characterMapField) {
            model.characterMap = field.bytes;
        }
    }
}

} // namespace

SentencePieceModel readSentencePiece(std::string_view bytes, const fs::path& path) {
    constexpr uint64_t piecesField = 1;
    constexpr uint64_t trainerField = 2;
    constexpr uint64_t normalizerField = 3;
    SentencePieceModel model;
    for (Fields fields(bytes, path); !fields.atEnd();) {
        const Fields::Field field = fields.next();
        if (field.number == piecesField) {
            addPiece({field.bytes, path}, model, path);
        } else if (field.number == trainerField) {
            readTrainer({field.bytes, path}, model);
        } else if (field.number == normalizerField) {
            readNormalizer({field.bytes, path}, model);
            model.hasSettings = true;
        }
    }
    return model;
}

} // namespace ws

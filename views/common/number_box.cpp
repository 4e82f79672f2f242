#include "common/number_box.h"

namespace ws {

void NumberBox::setByteUnit(int64_t bytes, Kilo kilo) {
    byteUnit_ = bytes;
    kilo_ = kilo;
}

std::optional<int64_t> NumberBox::numberIn(QString text) const {
    if (!specialValueText().isEmpty() && text == specialValueText()) {
        return minimum();
    }
    text.remove(0, text.startsWith(prefix()) ? prefix().size() : 0);
    text.chop(text.endsWith(suffix()) ? suffix().size() : 0);
    if (byteUnit_ == 0) {
        return parseCount(text.toStdString());
    }
    const std::optional<int64_t> bytes = parseBytes(text.toStdString(), byteUnit_, kilo_);
    return bytes ? std::optional(*bytes / byteUnit_) : std::nullopt;
}

QValidator::State NumberBox::validate(QString& text, int& /*position*/) const {
    const std::optional<int64_t> number = numberIn(text);
    // Leaving the box with any other text brings its value back.
    return number && *number >= minimum() && *number <= maximum() ? QValidator::Acceptable : QValidator::Intermediate;
}

int NumberBox::valueFromText(const QString& text) const {
    return static_cast<int>(std::clamp<int64_t>(numberIn(text).value_or(value()), minimum(), maximum()));
}

} // namespace ws

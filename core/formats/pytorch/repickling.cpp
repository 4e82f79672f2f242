#include "formats/pytorch/repickling.h"

#include "base/text.h"
#include "formats/pytorch/numpy_values.h"
#include "formats/pytorch/pickled.h"
#include "formats/pytorch/scalars.h"
#include "tensor/dtype.h"

#include <algorithm>

namespace ws {
namespace {

using Kind = PickleValue::Kind;
using Form = PickleValue::Form;
using Values = std::vector<const PickleValue*>;
using Pickled = std::optional<std::string>;

/// A few bytes can nest or repeat a value without end, so each atom has an allowance.
class Repickler {
public:
    Pickled key(const PickleValue& value) {
        if (value.kind != Kind::Sequence || value.form != Form::Usual) {
            return atom(value);
        }
        const auto items = keys(value.items);
        return items ? Pickled(pickled::tuple(*items)) : std::nullopt;
    }

    Pickled atom(const PickleValue& value) {
        switch (value.kind) {
        case Kind::None:
            return pickled::none();
        case Kind::Integer:
            return value.isBoolean ? pickled::boolean(value.integer != 0) : pickled::integer(value.integer);
        case Kind::Real:
            return pickled::real(value.number().value_or(0));
        case Kind::Opaque:
            return value.integer == -1 && !value.isDecimal && value.text.size() <= UINT8_MAX
                       ? Pickled(pickled::longInteger(value.text))
                       : std::nullopt;
        case Kind::Text:
            return text(value);
        case Kind::Bytes:
            return value.form == Form::ByteArray ? pickled::call("builtins.bytearray", {pickled::bytes(value.text)})
                                                 : pickled::bytes(value.text);
        case Kind::Sequence:
            return value.form == Form::Set ? set(value.items) : std::nullopt;
        case Kind::Global:
            return dtype(value.text);
        case Kind::Object:
            return value.state == nullptr && value.items.empty() && value.entries.empty() ? call(value) : std::nullopt;
        default:
            return std::nullopt;
        }
    }

private:
    static Pickled text(const PickleValue& value) {
        const bool hasEscapes = value.form == Form::Escaped && contains(value.text, "\\");
        return isValidUtf8(value.text) && !hasEscapes ? Pickled(pickled::text(value.text)) : std::nullopt;
    }

    static Pickled dtype(std::string_view name) {
        const std::string_view type = lastPart(name);
        const bool isKnown =
            findElementType(&ElementType::name, type) != nullptr || isOneOf(type, {"qint8", "quint8", "qint32"});
        return isKnown && name == fmt::format("torch.{}", type) ? Pickled(pickled::global(name)) : std::nullopt;
    }

    std::optional<pickled::Items> keys(const Values& values) {
        constexpr int deepest = 16;
        if (depth_ == deepest) {
            return std::nullopt;
        }
        ++depth_;
        pickled::Items items;
        for (const PickleValue* value : values) {
            Pickled item = spent_ < limits::pickleBytes ? key(*value) : std::nullopt;
            if (!item) {
                return std::nullopt;
            }
            spent_ += std::ssize(*item);
            items.push_back(std::move(*item));
        }
        --depth_;
        return items;
    }

    Pickled set(const Values& members) {
        const auto items = keys(members);
        return items ? Pickled(pickled::call("builtins.set", {pickled::list(*items)})) : std::nullopt;
    }

    /// MultiStepLR keeps its milestones in one.
    Pickled counter(const PickleValue& counts) {
        Values flat;
        for (const auto& [name, count] : counts.entries) {
            flat.insert(flat.end(), {name, count});
        }
        const auto items = keys(flat);
        if (!items) {
            return std::nullopt;
        }
        pickled::Items entries;
        for (size_t index = 0; index < items->size(); index += 2) {
            entries.push_back((*items)[index] + (*items)[index + 1]);
        }
        return pickled::call("collections.Counter", {pickled::dictionary(entries)});
    }

    Pickled sameCall(std::string_view function, const Values& arguments) {
        const auto items = keys(arguments);
        return items ? Pickled(pickled::call(function, *items)) : std::nullopt;
    }

    static bool areOf(const Values& values, std::initializer_list<Kind> kinds) {
        return std::ranges::equal(values, kinds, {}, &PickleValue::kind);
    }

    Pickled builtin(std::string_view name, const Values& arguments) {
        if (name == "set" && areOf(arguments, {Kind::Sequence})) {
            return set(arguments[0]->items);
        }
        if (name == "complex" && areOf(arguments, {Kind::Real, Kind::Real})) {
            return sameCall("builtins.complex", arguments);
        }
        if (name == "bytes" && arguments.empty()) {
            return pickled::bytes("");
        }
        const bool holdsBytes = arguments.size() == 1 &&
                                (arguments[0]->kind == Kind::Bytes || arguments[0]->calledName() == "_codecs.encode");
        return name == "bytearray" && (arguments.empty() || holdsBytes) ? sameCall("builtins.bytearray", arguments)
                                                                        : std::nullopt;
    }

    Pickled call(const PickleValue& value) {
        const std::string_view function = value.calledName();
        const Values& arguments = value.arguments->items;
        if (function.starts_with("builtins.") || function.starts_with("__builtin__.")) {
            return builtin(function.substr(function.find('.') + 1), arguments);
        }
        if (function == "_codecs.encode" && areOf(arguments, {Kind::Text, Kind::Text}) &&
            arguments[1]->text == "latin1") {
            return sameCall("_codecs.encode", arguments);
        }
        if (function == "torch.device" &&
            (areOf(arguments, {Kind::Text}) || areOf(arguments, {Kind::Text, Kind::Integer}))) {
            return sameCall("torch.device", arguments);
        }
        if (function == "collections.Counter" && areOf(arguments, {Kind::Dictionary})) {
            return counter(*arguments[0]);
        }
        const auto sizes = value.sizes();
        return sizes ? Pickled(pickled::call("torch.Size", {pickled::integers(*sizes)})) : std::nullopt;
    }

    int depth_ = 0;
    int64_t spent_ = 0;
};

} // namespace

std::optional<std::string> repickledAtom(const PickleValue& value) {
    return Repickler().atom(value);
}

std::optional<std::string> repickledKey(const PickleValue& value) {
    return Repickler().key(value);
}

std::optional<std::string> repickledNumpyScalar(const PickleValue& value) {
    if (!value.calledName().starts_with("numpy.") || !value.calledName().ends_with(".multiarray.scalar")) {
        return std::nullopt;
    }
    const Json number = scalarOf(value).value_or(Json());
    if (number.is_boolean()) {
        return pickled::boolean(number.get<bool>());
    }
    if (number.is_number_float()) {
        // It comes as the shortest decimal of a float32, which is another double.
        const bool isSingle = numpyTypeOf(*value.arguments->items[0]).ends_with("f4");
        return pickled::real(isSingle ? double{number.get<float>()} : number.get<double>());
    }
    if (const std::string word = lowerCase(asText(&number)); isOneOf(word, {"nan", "infinity", "-infinity"})) {
        return pickled::real(std::stod(word));
    }
    const bool fits = number.is_number_unsigned() ? number.get<uint64_t>() <= INT64_MAX : number.is_number_integer();
    return fits ? Pickled(pickled::integer(number.get<int64_t>())) : std::nullopt;
}

} // namespace ws

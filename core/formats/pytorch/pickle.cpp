#include "formats/pytorch/pickle.h"

#include "base/error.h"
#include "base/text.h"
#include "formats/pytorch/instructions.h"
#include "formats/refusals.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <span>

namespace ws {
namespace {

using Kind = PickleValue::Kind;
using Values = std::vector<const PickleValue*>;

uint64_t littleEndian(std::string_view bytes, uint64_t fill = 0) {
    bytes.copy(reinterpret_cast<char*>(&fill), sizeof fill);
    return fill;
}

template <typename Number>
std::optional<Number> decimal(std::string_view text) {
    Number number{};
    return std::from_chars(text.begin(), text.end(), number).ec == std::errc() ? std::optional(number) : std::nullopt;
}

const PickleValue& sequenceOfSizes(const PickleValue& value) {
    const bool isSize = value.calledName() == "torch.Size" && value.arguments->items.size() == 1;
    return isSize ? *value.arguments->items[0] : value; // NOLINT(bugprone-return-const-ref-from-parameter)
}

PickleValue::Form formMadeBy(uint8_t opcode) {
    using enum PickleValue::Form;
    switch (opcode) {
    case ']':
    case 'l':
        return List;
    case 0x8F:
        return Set;
    case 0x91:
        return FrozenSet;
    case 0x96:
        return ByteArray;
    case 'S':
    case 'V':
        return Escaped;
    default:
        return Usual;
    }
}

} // namespace

class Pickle::Machine {
public:
    Machine(Pickle& pickle, const fs::path& path) : pickle_(pickle), path_(path) {}

    const PickleValue* run() {
        std::string_view rest = pickle_.bytes_;
        for (auto next = takeInstruction(rest); next && next->action != Action::Stop; next = takeInstruction(rest)) {
            const auto [action, argument, opcode] = *next;
            if (action >= Action::Mark) {
                keepBooks(action, argument);
            } else if (action >= Action::Global) {
                recordCall(action, argument);
            } else if (action >= Action::EmptyDictionary) {
                buildContainer(action);
            } else if (action >= Action::None) {
                pushConstant(action, argument);
            }
            if (const PickleValue::Form form = formMadeBy(opcode); form != PickleValue::Form::Usual) {
                top()->form = form;
            }
        }
        return pop();
    }

private:
    void pushConstant(Action action, std::string_view argument) {
        switch (action) {
        case Action::None:
            return pushShared(smallIntegers, {});
        case Action::True:
        case Action::False:
            return pushBoolean(action == Action::True);
        case Action::Unsigned:
            return pushInteger(static_cast<int64_t>(littleEndian(argument)));
        case Action::Signed: {
            const uint64_t sign = !argument.empty() && (argument.back() & 0x80) != 0 ? UINT64_MAX : 0;
            return argument.size() <= sizeof sign ? pushInteger(static_cast<int64_t>(littleEndian(argument, sign)))
                                                  : push({.kind = Kind::Opaque, .integer = -1, .text = argument});
        }
        case Action::Decimal:
            return pushDecimal(argument);
        case Action::Real:
            return push(
                {.kind = Kind::Real, .integer = static_cast<int64_t>(__builtin_bswap64(littleEndian(argument)))});
        case Action::DecimalReal:
            return push({.kind = Kind::Real, .integer = std::bit_cast<int64_t>(decimal<double>(argument).value_or(0))});
        case Action::Text:
        case Action::Bytes:
            return push({.kind = action == Action::Text ? Kind::Text : Kind::Bytes, .text = argument});
        case Action::QuotedText:
            require(argument.size() >= 2, "has a string without quotes");
            return push({.kind = Kind::Text, .text = argument.substr(1, argument.size() - 2)});
        default:
            return push({Kind::Opaque});
        }
    }

    void buildContainer(Action action) {
        switch (action) {
        case Action::EmptyDictionary:
            return push({Kind::Dictionary});
        case Action::Dictionary: {
            const Values keysAndValues = popToMark();
            push({Kind::Dictionary});
            return setItems(keysAndValues);
        }
        case Action::Sequence:
            return pushSequence(popToMark());
        case Action::Append:
            return append(popMany(1));
        case Action::AppendMany:
            return append(popToMark());
        case Action::SetItem:
            return setItems(popMany(2));
        case Action::SetItems:
            return setItems(popToMark());
        default:
            return pushSequence(popMany(static_cast<size_t>(action) - static_cast<size_t>(Action::Sequence0)));
        }
    }

    void recordCall(Action action, std::string_view argument) {
        switch (action) {
        case Action::Global:
            return pushGlobal(argument.substr(0, argument.find('\n')), argument.substr(argument.find('\n') + 1));
        case Action::StackGlobal: {
            const Values names = popMany(2);
            const auto textOf = [](const PickleValue* name) {
                return name->kind == Kind::Text ? name->text : "<computed>";
            };
            return pushGlobal(textOf(names[0]), textOf(names[1]));
        }
        case Action::Extension:
            return pushGlobal("copyreg", fmt::format("<extension {}>", littleEndian(argument)));
        case Action::Instance:
        case Action::Object: {
            Values call = popToMark();
            if (action == Action::Instance) {
                recordCall(Action::Global, argument);
                call.insert(call.begin(), pop());
            }
            require(!call.empty(), "uses a value that is not there");
            pushSequence({call.begin() + 1, call.end()});
            return pushCall(call[0], pop());
        }
        case Action::Build: {
            const PickleValue* state = pop();
            changeableTop().state = state;
            return;
        }
        case Action::Persistent:
            return push({.kind = Kind::Persistent, .depth = top()->depth + 1, .arguments = pop()});
        default:
            const Values call = popMany(action == Action::CallWithKeywords ? 3 : 2);
            return pushCall(call[0], call[1]);
        }
    }

    void keepBooks(Action action, std::string_view argument) {
        switch (action) {
        case Action::Mark:
            return marks_.push_back(stack_.size());
        case Action::Pop:
        case Action::PopMark:
            action == Action::Pop&& available() > 0 ? popMany(1) : popToMark();
            return;
        case Action::Duplicate:
            return stack_.push_back(top());
        case Action::Put:
            return memoize(littleEndian(argument));
        case Action::DecimalPut:
            return memoize(decimal<uint64_t>(argument).value_or(UINT64_MAX));
        case Action::Memoize:
            return memoize(memoized_);
        case Action::Get:
            return recall(littleEndian(argument));
        default:
            return recall(decimal<uint64_t>(argument).value_or(UINT64_MAX));
        }
    }

    void require(bool holds, std::string_view cause) const {
        if (!holds) {
            failDamaged(path_, "its pickle {}", cause);
        }
    }

    void push(PickleValue value) {
        // Far past the limit on nesting, which is checked later: this only saves building the rest first.
        constexpr size_t hopelessDepth = 1'000'000;
        if (value.depth + stack_.size() > hopelessDepth) {
            failAt(path_,
                   "its pickle nests past the limit of {} levels, or has a tuple of over a million items; "
                   "save the state dict alone.",
                   limits::pickleDepth);
        }
        stack_.push_back(&pickle_.values_.emplace_back(std::move(value)));
    }

    void pushSequence(Values items) {
        const auto deepest = std::ranges::max_element(items, {}, &PickleValue::depth);
        const uint32_t depth = deepest == items.end() ? 0 : (*deepest)->depth + 1;
        push({.kind = Kind::Sequence, .depth = depth, .items = std::move(items)});
    }

    /// None, booleans and small integers are a third of all values, so each is made once.
    void pushShared(size_t slot, PickleValue value) {
        if (shared_[slot] == nullptr) {
            shared_[slot] = &pickle_.values_.emplace_back(std::move(value));
        }
        stack_.push_back(shared_[slot]);
    }

    void pushBoolean(bool truth) {
        pushShared(smallIntegers + (truth ? 2 : 1),
                   {.kind = Kind::Integer, .isBoolean = true, .integer = truth ? 1 : 0});
    }

    void pushDecimal(std::string_view digits) {
        // Before protocol 2, a leading zero marks a boolean.
        if (digits == "00" || digits == "01") {
            pushBoolean(digits == "01");
        } else if (const std::optional<int64_t> integer = decimal<int64_t>(digits)) {
            pushInteger(*integer);
        } else {
            push({.kind = Kind::Opaque, .isDecimal = true, .integer = -1, .text = digits});
        }
    }

    void pushInteger(int64_t integer) {
        PickleValue value{.kind = Kind::Integer, .integer = integer};
        if (const auto slot = static_cast<size_t>(value.integer); slot < smallIntegers) {
            pushShared(slot, std::move(value));
        } else {
            push(std::move(value));
        }
    }

    void pushGlobal(std::string_view module, std::string_view name) {
        constexpr size_t longestName = 512;
        if (module.size() + name.size() > longestName) {
            failNotUnderstood(path_, "its pickle names a function past the limit of {} bytes", longestName);
        }
        const std::string& whole = pickle_.names_.emplace_back(fmt::format("{}.{}", module, name));
        push({.kind = Kind::Global, .isIndirect = contains(name, "."), .text = whole});
    }

    void pushCall(const PickleValue* callable, const PickleValue* arguments) {
        push({.kind = Kind::Object,
              .depth = std::max(callable->depth, arguments->depth) + 1,
              .callable = callable,
              .arguments = arguments});
        // Python 2 pickles an OrderedDict as a call with a list of pairs.
        if (callable->globalName() == "collections.OrderedDict" && arguments->items.size() == 1 &&
            arguments->items[0]->kind == Kind::Sequence) {
            const Values& pairs = arguments->items[0]->items;
            copiedPairs_ += pairs.size();
            if (copiedPairs_ > pickle_.bytes_.size()) {
                failNotUnderstood(path_, "its pickle makes more dictionary entries than it has bytes");
            }
            for (const PickleValue* pair : pairs) {
                require(pair->items.size() == 2, "has a key without a value");
                setItems(pair->items);
            }
            pushSequence({});
            const PickleValue* none = pop();
            top()->arguments = none;
        }
    }

    size_t available() const { return stack_.size() - (marks_.empty() ? 0 : marks_.back()); }

    PickleValue* top() const {
        require(available() > 0, "uses a value that is not there");
        return stack_.back();
    }

    PickleValue& changeableTop() const {
        require(top()->kind >= Kind::Sequence, "adds to a value that holds nothing");
        return *top();
    }

    Values popMany(size_t count) {
        require(available() >= count, "uses a value that is not there");
        Values taken(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
        stack_.resize(stack_.size() - count);
        return taken;
    }

    const PickleValue* pop() {
        const PickleValue* value = top();
        stack_.pop_back();
        return value;
    }

    Values popToMark() {
        require(!marks_.empty(), "closes a list that was never opened");
        Values taken = popMany(available());
        marks_.pop_back();
        return taken;
    }

    void append(const Values& items) {
        Values& list = changeableTop().items;
        list.insert(list.end(), items.begin(), items.end());
    }

    void setItems(const Values& keysAndValues) {
        require(keysAndValues.size() % 2 == 0, "has a key without a value");
        for (size_t index = 0; index < keysAndValues.size(); index += 2) {
            changeableTop().entries.emplace_back(keysAndValues[index], keysAndValues[index + 1]);
        }
    }

    void memoize(uint64_t slot) {
        // Picklers count slots up from 0 or 1.
        require(slot <= pickle_.bytes_.size() + UINT8_MAX && slot < limits::distributedInstructions,
                "stores a value under an absurd number");
        memo_.resize(std::max(memo_.size(), slot + 1));
        memoized_ += memo_[slot] == nullptr ? 1U : 0U;
        memo_[slot] = top();
    }

    void recall(uint64_t slot) {
        require(slot < memo_.size() && memo_[slot] != nullptr, "refers to a value that it never stored");
        stack_.push_back(memo_[slot]);
    }

    static constexpr size_t smallIntegers = 4097;

    Pickle& pickle_;
    const fs::path& path_;
    std::vector<PickleValue*> stack_;
    std::vector<size_t> marks_;
    std::vector<PickleValue*> memo_;
    size_t memoized_ = 0;
    size_t copiedPairs_ = 0;
    std::array<PickleValue*, smallIntegers + 3> shared_{};
};

const PickleValue* PickleValue::entry(std::string_view key) const {
    constexpr size_t searched = 256;
    for (const auto& [name, value] : std::span(entries).first(std::min(entries.size(), searched))) {
        if (name->kind == Kind::Text && name->text == key) {
            return value;
        }
    }
    return nullptr;
}

std::optional<double> PickleValue::number() const {
    if (kind == Kind::Real) {
        return std::bit_cast<double>(integer);
    }
    return kind == Kind::Integer ? std::optional(static_cast<double>(integer)) : std::nullopt;
}

std::optional<int64_t> PickleValue::size() const {
    return kind == Kind::Integer && integer >= 0 ? std::optional(integer) : std::nullopt;
}

std::optional<std::vector<int64_t>> PickleValue::sizes() const {
    const PickleValue& sequence = sequenceOfSizes(*this);
    if (sequence.kind != Kind::Sequence || sequence.items.size() > limits::rank) {
        return std::nullopt;
    }
    std::vector<int64_t> all;
    for (const PickleValue* item : sequence.items) {
        if (!item->size()) {
            return std::nullopt;
        }
        all.push_back(item->integer);
    }
    return all;
}

size_t PickleValue::sizeCount() const {
    return sequenceOfSizes(*this).items.size();
}

std::string keyLabel(const PickleValue& key, size_t index, size_t longest) {
    if (key.kind == Kind::Text || key.kind == Kind::Bytes) {
        return std::string(key.text.substr(0, longest));
    }
    return key.kind == Kind::Integer ? std::to_string(key.integer) : fmt::format("#{}", index);
}

Pickle::Pickle(std::string bytes, const fs::path& path, int64_t instructionLimit) : bytes_(std::move(bytes)) {
    if (!measurePickle(bytes_, path, instructionLimit)) {
        failDamaged(path, "its pickle ends early");
    }
    root_ = Machine(*this, path).run();
}

std::string pickleAt(const InputFile& file, int64_t offset, int64_t instructionLimit) {
    constexpr int64_t growth = 8;
    for (int64_t guess = 1 << 16;; guess *= growth) {
        const int64_t left = std::max<int64_t>(file.size() - offset, 0);
        std::string bytes = file.readString(offset, std::min({guess, left, limits::pickleBytes}));
        if (const std::optional<size_t> length = measurePickle(bytes, file.path(), instructionLimit)) {
            bytes.resize(*length);
            return bytes;
        }
        if (std::ssize(bytes) == left) {
            file.requireSize(std::max(offset, file.size()) + 1);
        }
        if (std::ssize(bytes) == limits::pickleBytes) {
            failAsLongPickle(file.path());
        }
    }
}

void failAsLongPickle(const fs::path& path) {
    failAt(path, "its pickle passes the limit of {}; save the state dict alone.", formatBytes(limits::pickleBytes));
}

} // namespace ws

#include "formats/pytorch/pickle.h"

#include "base/error.h"

#include <algorithm>

#include <span>
#include <unordered_map>

namespace ws {
namespace {

using Kind = PickleValue::Kind;

// A tensor takes about 15 values.
constexpr size_t valueLimit = 2'000'000;

// The names are those of Python's pickletools.
enum class Opcode : uint8_t {
    Mark = '(',
    EmptyTuple = ')',
    Stop = '.',
    Pop = '0',
    PopMark = '1',
    Dup = '2',
    BinBytes = 'B',
    ShortBinBytes = 'C',
    BinFloat = 'G',
    BinInt = 'J',
    BinInt1 = 'K',
    BinInt2 = 'M',
    None = 'N',
    BinPersId = 'Q',
    Reduce = 'R',
    BinString = 'T',
    ShortBinString = 'U',
    BinUnicode = 'X',
    EmptyList = ']',
    Append = 'a',
    Build = 'b',
    Global = 'c',
    Appends = 'e',
    BinGet = 'h',
    LongBinGet = 'j',
    List = 'l',
    BinPut = 'q',
    LongBinPut = 'r',
    SetItem = 's',
    Tuple = 't',
    SetItems = 'u',
    EmptyDict = '}',
    Proto = 0x80,
    NewObj = 0x81,
    Tuple1 = 0x85,
    Tuple2 = 0x86,
    Tuple3 = 0x87,
    NewTrue = 0x88,
    NewFalse = 0x89,
    Long1 = 0x8A,
    Long4 = 0x8B,
    ShortBinUnicode = 0x8C,
    BinUnicode8 = 0x8D,
    BinBytes8 = 0x8E,
    EmptySet = 0x8F,
    AddItems = 0x90,
    FrozenSet = 0x91,
    NewObjEx = 0x92,
    StackGlobal = 0x93,
    Memoize = 0x94,
    Frame = 0x95,
    ByteArray8 = 0x96,
};

class Parser {
public:
    Parser(std::string_view bytes, const std::filesystem::path& path, std::deque<PickleValue>& values)
        : rest_(bytes), path_(path), values_(values) {}

    const PickleValue* run() {
        for (auto opcode = number<Opcode>(); opcode != Opcode::Stop; opcode = number<Opcode>()) {
            if (!pushConstant(opcode) && !buildContainer(opcode) && !recordCall(opcode) && !keepBooks(opcode)) {
                failAt(path_, "its pickle has the unknown opcode 0x{:02x}; save it again with torch.save's defaults.",
                       static_cast<int>(opcode));
            }
            if (std::max({values_.size(), stack_.size(), marks_.size(), memo_.size()}) > valueLimit) {
                failAt(path_, "its pickle holds more than {} values; save the state dict alone.", valueLimit);
            }
        }
        return pop();
    }

private:
    bool pushConstant(Opcode opcode) {
        switch (opcode) {
        case Opcode::None:
            push({Kind::None});
            break;
        case Opcode::NewTrue:
            push({Kind::Integer, 1});
            break;
        case Opcode::NewFalse:
            push({Kind::Integer, 0});
            break;
        case Opcode::BinInt:
            push({Kind::Integer, number<int32_t>()});
            break;
        case Opcode::BinInt1:
            push({Kind::Integer, number<uint8_t>()});
            break;
        case Opcode::BinInt2:
            push({Kind::Integer, number<uint16_t>()});
            break;
        case Opcode::Long1:
            pushLong(counted<uint8_t>());
            break;
        case Opcode::Long4:
            pushLong(counted<uint32_t>());
            break;
        case Opcode::ShortBinString:
        case Opcode::ShortBinUnicode:
            pushText(counted<uint8_t>());
            break;
        case Opcode::BinString:
        case Opcode::BinUnicode:
            pushText(counted<uint32_t>());
            break;
        case Opcode::BinUnicode8:
            pushText(counted<uint64_t>());
            break;
        case Opcode::BinFloat:
            skipOpaque(sizeof(double));
            break;
        case Opcode::ShortBinBytes:
            skipOpaque(number<uint8_t>());
            break;
        case Opcode::BinBytes:
            skipOpaque(number<uint32_t>());
            break;
        case Opcode::BinBytes8:
        case Opcode::ByteArray8:
            skipOpaque(number<uint64_t>());
            break;
        default:
            return false;
        }
        return true;
    }

    bool buildContainer(Opcode opcode) {
        switch (opcode) {
        case Opcode::EmptyDict:
            push({Kind::Dictionary});
            break;
        case Opcode::EmptyTuple:
        case Opcode::EmptyList:
        case Opcode::EmptySet:
            pushSequence({});
            break;
        case Opcode::Tuple1:
            pushSequence(popMany(1));
            break;
        case Opcode::Tuple2:
            pushSequence(popMany(2));
            break;
        case Opcode::Tuple3:
            pushSequence(popMany(3));
            break;
        case Opcode::Tuple:
        case Opcode::List:
        case Opcode::FrozenSet:
            pushSequence(popToMark());
            break;
        case Opcode::Append:
            append(popMany(1));
            break;
        case Opcode::Appends:
        case Opcode::AddItems:
            append(popToMark());
            break;
        case Opcode::SetItem:
            setItems(popMany(2));
            break;
        case Opcode::SetItems:
            setItems(popToMark());
            break;
        default:
            return false;
        }
        return true;
    }

    bool recordCall(Opcode opcode) {
        switch (opcode) {
        case Opcode::Global: {
            const std::string_view module = line();
            pushGlobal(module, line());
            break;
        }
        case Opcode::StackGlobal: {
            const Values names = popMany(2);
            pushGlobal(names[0]->text, names[1]->text);
            break;
        }
        case Opcode::Reduce:
        case Opcode::NewObj:
        case Opcode::NewObjEx: {
            const Values call = popMany(opcode == Opcode::NewObjEx ? 3 : 2);
            push({.kind = Kind::Object, .callable = call[0], .arguments = call[1]});
            break;
        }
        case Opcode::Build: {
            const PickleValue* state = pop();
            top()->state = state;
            break;
        }
        case Opcode::BinPersId:
            push({.kind = Kind::Persistent, .arguments = pop()});
            break;
        default:
            return false;
        }
        return true;
    }

    bool keepBooks(Opcode opcode) {
        switch (opcode) {
        case Opcode::Proto:
            take(1);
            break;
        case Opcode::Frame:
            take(sizeof(uint64_t));
            break;
        case Opcode::Mark:
            marks_.push_back(stack_.size());
            break;
        case Opcode::Pop:
            pop();
            break;
        case Opcode::PopMark:
            popToMark();
            break;
        case Opcode::Dup:
            stack_.push_back(top());
            break;
        case Opcode::BinPut:
            remember(number<uint8_t>());
            break;
        case Opcode::LongBinPut:
            remember(number<uint32_t>());
            break;
        case Opcode::Memoize:
            remember(memo_.size());
            break;
        case Opcode::BinGet:
            recall(number<uint8_t>());
            break;
        case Opcode::LongBinGet:
            recall(number<uint32_t>());
            break;
        default:
            return false;
        }
        return true;
    }

    using Values = std::vector<const PickleValue*>;

    void require(bool holds, std::string_view cause) const {
        if (!holds) {
            failDamaged(path_, "its pickle {}", cause);
        }
    }

    std::string_view take(uint64_t bytes) {
        require(bytes <= rest_.size(), "ends early");
        const std::string_view taken = rest_.substr(0, bytes);
        rest_.remove_prefix(bytes);
        return taken;
    }

    template <typename Number>
    Number number() {
        Number value{};
        take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
        return value;
    }

    template <typename Length>
    std::string_view counted() {
        return take(number<Length>());
    }

    std::string_view line() {
        const std::string_view text = take(rest_.find('\n'));
        take(1);
        return text;
    }

    void push(PickleValue value) { stack_.push_back(&values_.emplace_back(std::move(value))); }
    void pushText(std::string_view text) { push({.kind = Kind::Text, .text = std::string(text)}); }
    void pushSequence(Values items) { push({.kind = Kind::Sequence, .items = std::move(items)}); }

    void pushGlobal(std::string_view module, std::string_view name) {
        constexpr size_t longestName = 512;
        require(module.size() + name.size() <= longestName, "names a function of absurd length");
        push({.kind = Kind::Global, .text = fmt::format("{}.{}", module, name)});
    }

    void skipOpaque(uint64_t bytes) {
        take(bytes);
        push({Kind::Opaque});
    }

    void pushLong(std::string_view littleEndian) {
        int64_t value = !littleEndian.empty() && (littleEndian.back() & 0x80) != 0 ? -1 : 0;
        littleEndian.copy(reinterpret_cast<char*>(&value), sizeof value);
        push({littleEndian.size() <= sizeof value ? Kind::Integer : Kind::Opaque, value});
    }

    size_t available() const { return stack_.size() - (marks_.empty() ? 0 : marks_.back()); }

    PickleValue* top() const {
        require(available() > 0, "uses a value that is not there");
        return stack_.back();
    }

    Values popMany(size_t count) {
        require(available() >= count, "uses a value that is not there");
        Values taken(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
        stack_.resize(stack_.size() - count);
        return taken;
    }

    const PickleValue* pop() { return popMany(1).front(); }

    Values popToMark() {
        require(!marks_.empty(), "closes a list that was never opened");
        Values taken = popMany(available());
        marks_.pop_back();
        return taken;
    }

    void append(const Values& items) { top()->items.insert(top()->items.end(), items.begin(), items.end()); }

    void setItems(const Values& keysAndValues) {
        require(keysAndValues.size() % 2 == 0, "has a key without a value");
        for (size_t index = 0; index < keysAndValues.size(); index += 2) {
            top()->entries.emplace_back(keysAndValues[index], keysAndValues[index + 1]);
        }
    }

    void remember(size_t slot) { memo_[slot] = top(); }

    void recall(size_t slot) {
        const auto found = memo_.find(slot);
        require(found != memo_.end(), "refers to a value that it never stored");
        stack_.push_back(found->second);
    }

    std::string_view rest_;
    const std::filesystem::path& path_;
    std::deque<PickleValue>& values_;
    std::vector<PickleValue*> stack_;
    std::vector<size_t> marks_;
    std::unordered_map<size_t, PickleValue*> memo_;
};

} // namespace

const PickleValue* PickleValue::entry(std::string_view key) const {
    constexpr size_t searched = 256;
    for (const auto& [name, value] : std::span(entries).first(std::min(entries.size(), searched))) {
        if (name->kind == Kind::Text && name->text == key) {
            return value;
        }
    }
    return nullptr;
}

Pickle::Pickle(std::string_view bytes, const std::filesystem::path& path) : root_(Parser(bytes, path, values_).run()) {}

} // namespace ws

#include "formats/pytorch/instructions.h"

#include "base/error.h"
#include "base/text.h"

#include <array>

namespace ws {
namespace {

enum class Argument : uint8_t { Fixed, Counted, Lines };

struct Opcode {
    Action action = Action::Unknown;
    Argument argument = Argument::Fixed;
    uint8_t size = 0; ///< Of the argument, of its length, or in lines
};

// Python's pickletools documents these, for protocols 0 to 5.
constexpr auto opcodes = [] {
    using enum Argument;
    std::array<Opcode, 256> table{};
    table[0x80] = {Action::Ignore, Fixed, 1}; // PROTO
    table[0x95] = {Action::Ignore, Fixed, 8}; // FRAME
    table[0x98] = {Action::Ignore};           // READONLY_BUFFER
    table['.'] = {Action::Stop};
    table['N'] = {Action::None};
    table[0x88] = {Action::True};
    table[0x89] = {Action::False};
    table['K'] = {Action::Unsigned, Fixed, 1};
    table['M'] = {Action::Unsigned, Fixed, 2};
    table['J'] = {Action::Signed, Fixed, 4};
    table[0x8A] = {Action::Signed, Counted, 1};
    table[0x8B] = {Action::Signed, Counted, 4};
    table['I'] = table['L'] = {Action::Decimal, Lines, 1};
    table['G'] = {Action::Real, Fixed, 8};
    table['F'] = {Action::DecimalReal, Lines, 1};
    table['U'] = table[0x8C] = {Action::Text, Counted, 1};
    table['T'] = table['X'] = {Action::Text, Counted, 4};
    table[0x8D] = {Action::Text, Counted, 8};
    table['V'] = {Action::Text, Lines, 1};
    table['S'] = {Action::QuotedText, Lines, 1};
    table['C'] = {Action::Bytes, Counted, 1};
    table['B'] = {Action::Bytes, Counted, 4};
    table[0x8E] = table[0x96] = {Action::Bytes, Counted, 8};
    table[0x97] = {Action::Opaque}; // NEXT_BUFFER
    table['P'] = {Action::Opaque, Lines, 1};
    table['}'] = {Action::EmptyDictionary};
    table['d'] = {Action::Dictionary};
    table[')'] = table[']'] = table[0x8F] = {Action::Sequence0};
    table[0x85] = {Action::Sequence1};
    table[0x86] = {Action::Sequence2};
    table[0x87] = {Action::Sequence3};
    table['t'] = table['l'] = table[0x91] = {Action::Sequence};
    table['a'] = {Action::Append};
    table['e'] = table[0x90] = {Action::AppendMany};
    table['s'] = {Action::SetItem};
    table['u'] = {Action::SetItems};
    table['c'] = {Action::Global, Lines, 2};
    table[0x93] = {Action::StackGlobal};
    table[0x82] = {Action::Extension, Fixed, 1};
    table[0x83] = {Action::Extension, Fixed, 2};
    table[0x84] = {Action::Extension, Fixed, 4};
    table['R'] = table[0x81] = {Action::Call};
    table[0x92] = {Action::CallWithKeywords};
    table['i'] = {Action::Instance, Lines, 2};
    table['o'] = {Action::Object};
    table['b'] = {Action::Build};
    table['Q'] = {Action::Persistent};
    table['('] = {Action::Mark};
    table['0'] = {Action::Pop};
    table['1'] = {Action::PopMark};
    table['2'] = {Action::Duplicate};
    table['q'] = {Action::Put, Fixed, 1};
    table['r'] = {Action::Put, Fixed, 4};
    table['p'] = {Action::DecimalPut, Lines, 1};
    table[0x94] = {Action::Memoize};
    table['h'] = {Action::Get, Fixed, 1};
    table['j'] = {Action::Get, Fixed, 4};
    table['g'] = {Action::DecimalGet, Lines, 1};
    return table;
}();

} // namespace

std::optional<Instruction> takeInstruction(std::string_view& bytes) {
    if (bytes.empty()) {
        return std::nullopt;
    }
    const Opcode opcode = opcodes[static_cast<uint8_t>(bytes[0])];
    size_t start = 1;
    uint64_t length = opcode.size;
    size_t terminator = 0;
    if (opcode.argument == Argument::Counted) {
        length = 0;
        bytes.substr(1, opcode.size).copy(reinterpret_cast<char*>(&length), opcode.size);
        start += opcode.size;
    } else if (opcode.argument == Argument::Lines) {
        size_t end = bytes.find('\n');
        end = opcode.size == 2 && end != std::string_view::npos ? bytes.find('\n', end + 1) : end;
        length = end - 1;
        terminator = 1;
    }
    if (start > bytes.size() || length > bytes.size() - start) {
        return std::nullopt;
    }
    const Instruction instruction{opcode.action, bytes.substr(start, length), static_cast<uint8_t>(bytes[0])};
    bytes.remove_prefix(start + length + terminator);
    return instruction;
}

std::optional<size_t> measurePickle(std::string_view bytes, const std::filesystem::path& path,
                                    int64_t instructionLimit) {
    std::string_view rest = bytes;
    for (int64_t count = 0; count < instructionLimit; ++count) {
        const size_t at = bytes.size() - rest.size();
        const std::optional<Instruction> instruction = takeInstruction(rest);
        if (!instruction) {
            return std::nullopt;
        }
        if (instruction->action == Action::Stop) {
            return at + 1;
        }
        if (instruction->action == Action::Unknown) {
            failDamaged(path, "its pickle has the unknown opcode 0x{:02x}", static_cast<uint8_t>(bytes[at]));
        }
    }
    failAt(path, "its pickle passes the limit of {} instructions; save the state dict alone.",
           formatCount(instructionLimit));
}

} // namespace ws

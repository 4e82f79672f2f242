#pragma once

// A pickle is a program for a small stack machine. This cuts it into instructions without running any.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

namespace ws {

/// What an instruction does. Opcodes that differ only in how they spell their argument share one.
enum class Action : uint8_t {
    Unknown,
    Ignore,
    Stop,
    // Constants
    None,
    True,
    False,
    Unsigned,
    Signed,
    Decimal,
    Real,
    DecimalReal,
    Text,
    QuotedText,
    Bytes,
    Opaque,
    // Containers
    EmptyDictionary,
    Dictionary,
    Sequence0,
    Sequence1,
    Sequence2,
    Sequence3,
    Sequence,
    Append,
    AppendMany,
    SetItem,
    SetItems,
    // Calls
    Global,
    StackGlobal,
    Extension,
    Call,
    CallWithKeywords,
    Instance,
    Object,
    Build,
    Persistent,
    // The stack and the memo
    Mark,
    Pop,
    PopMark,
    Duplicate,
    Put,
    DecimalPut,
    Memoize,
    Get,
    DecimalGet,
};

struct Instruction {
    Action action;
    std::string_view argument;
    uint8_t opcode;
};

/// Takes one instruction off the front of `bytes`. Empty if they end within it.
std::optional<Instruction> takeInstruction(std::string_view& bytes);

/// The length of the pickle that `bytes` start with, or empty if they end first. It fails on an unknown opcode and
/// past `instructionLimit`, so a pickle is refused before any memory is spent on it.
std::optional<size_t> measurePickle(std::string_view bytes, const std::filesystem::path& path,
                                    int64_t instructionLimit);

} // namespace ws

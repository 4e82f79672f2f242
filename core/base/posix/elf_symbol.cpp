#include "base/elf_symbol.h"

#include <elf.h>

#include <algorithm>
#include <vector>

namespace ws {
namespace {

/// None unless they lie within the region, and take little memory.
template <typename Item>
std::vector<Item> itemsWithin(const FileRegion& region, uint64_t offset, uint64_t bytes) {
    constexpr uint64_t mostBytes = 64 << 20;
    const auto size = static_cast<uint64_t>(region.bytes);
    std::vector<Item> items(offset <= size && bytes <= std::min(size - offset, mostBytes) ? bytes / sizeof(Item) : 0);
    if (!items.empty()) {
        region.file->read(region.start + static_cast<int64_t>(offset),
                          static_cast<int64_t>(items.size() * sizeof(Item)), items.data());
    }
    return items;
}

} // namespace

std::optional<int64_t> offsetOfSymbol(const FileRegion& library, std::string_view name) {
    const std::vector<Elf64_Ehdr> header = itemsWithin<Elf64_Ehdr>(library, 0, sizeof(Elf64_Ehdr));
    if (header.empty() || header[0].e_ident[EI_CLASS] != ELFCLASS64) {
        return std::nullopt;
    }
    const auto sections = itemsWithin<Elf64_Shdr>(library, header[0].e_shoff, header[0].e_shnum * sizeof(Elf64_Shdr));
    const auto table = std::ranges::find(sections, SHT_DYNSYM, &Elf64_Shdr::sh_type);
    if (table == sections.end() || table->sh_link >= sections.size()) {
        return std::nullopt;
    }
    const auto letters =
        itemsWithin<char>(library, sections[table->sh_link].sh_offset, sections[table->sh_link].sh_size);
    const std::string_view names(letters.data(), letters.size());
    const std::string wanted = std::string(name) + '\0';
    for (const Elf64_Sym& symbol : itemsWithin<Elf64_Sym>(library, table->sh_offset, table->sh_size)) {
        if (symbol.st_name < names.size() && names.substr(symbol.st_name).starts_with(wanted) &&
            symbol.st_shndx < sections.size()) {
            const uint64_t offset =
                symbol.st_value - sections[symbol.st_shndx].sh_addr + sections[symbol.st_shndx].sh_offset;
            return offset <= static_cast<uint64_t>(library.bytes) ? std::optional(static_cast<int64_t>(offset))
                                                                  : std::nullopt;
        }
    }
    return std::nullopt;
}

} // namespace ws

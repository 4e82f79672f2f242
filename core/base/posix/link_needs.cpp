#include "base/link_needs.h"

#include "base/error.h"
#include "base/paths.h"
#include "base/text.h"

#include <elf.h>

#include <algorithm>
#include <cstring>

namespace ws {
namespace {

constexpr uint64_t mostEntries = 1024;
constexpr uint64_t longestText = 16384;

/// As many as the file holds from `offset` on, up to `most`.
template <typename Item>
std::vector<Item> readItems(const InputFile& file, uint64_t offset, uint64_t most) {
    const auto size = static_cast<uint64_t>(file.size());
    std::vector<Item> items(offset < size ? std::min(most, (size - offset) / sizeof(Item)) : 0);
    if (!items.empty()) {
        file.read(static_cast<int64_t>(offset), static_cast<int64_t>(items.size() * sizeof(Item)), items.data());
    }
    return items;
}

std::vector<Elf64_Phdr> readSegments(const InputFile& file) {
    const std::vector<Elf64_Ehdr> header = readItems<Elf64_Ehdr>(file, 0, 1);
    if (header.empty() || std::memcmp(header[0].e_ident, ELFMAG, SELFMAG) != 0 ||
        header[0].e_ident[EI_CLASS] != ELFCLASS64) {
        return {};
    }
    return readItems<Elf64_Phdr>(file, header[0].e_phoff, header[0].e_phnum);
}

std::string textAt(const InputFile& file, const std::vector<Elf64_Phdr>& segments, uint64_t address) {
    for (const Elf64_Phdr& segment : segments) {
        if (segment.p_type == PT_LOAD && address >= segment.p_vaddr && address - segment.p_vaddr < segment.p_filesz) {
            const std::vector<char> text =
                readItems<char>(file, segment.p_offset + address - segment.p_vaddr, longestText);
            return {text.begin(), std::ranges::find(text, '\0')};
        }
    }
    return "";
}

std::vector<fs::path> foldersOf(const std::string& list, const fs::path& origin) {
    std::vector<fs::path> folders;
    for (std::string folder : split(list, ':')) {
        for (const std::string_view token : {"$ORIGIN", "${ORIGIN}"}) {
            if (folder.starts_with(token)) {
                folder.replace(0, token.size(), origin.string());
            }
        }
        folders.push_back(realPath(folder));
    }
    return folders;
}

LinkNeeds readNeeds(const InputFile& file) {
    const std::vector<Elf64_Phdr> segments = readSegments(file);
    const auto dynamic = std::ranges::find(segments, Elf64_Word{PT_DYNAMIC}, &Elf64_Phdr::p_type);
    if (dynamic == segments.end()) {
        return {};
    }
    std::vector<Elf64_Dyn> entries = readItems<Elf64_Dyn>(file, dynamic->p_offset, mostEntries);
    entries.erase(std::ranges::find(entries, DT_NULL, &Elf64_Dyn::d_tag), entries.end());
    const auto strings = std::ranges::find(entries, DT_STRTAB, &Elf64_Dyn::d_tag);
    if (strings == entries.end()) {
        return {};
    }
    LinkNeeds needs;
    for (const Elf64_Dyn& entry : entries) {
        const auto text = [&] { return textAt(file, segments, strings->d_un.d_ptr + entry.d_un.d_val); };
        if (entry.d_tag == DT_NEEDED) {
            needs.libraries.push_back(text());
        } else if (entry.d_tag == DT_RPATH || entry.d_tag == DT_RUNPATH) {
            (entry.d_tag == DT_RPATH ? needs.rpath : needs.runpath) = foldersOf(text(), file.path().parent_path());
        }
    }
    return needs;
}

} // namespace

LinkNeeds readLinkNeeds(const fs::path& library) {
    try {
        return isFile(library) ? readNeeds(InputFile(library)) : LinkNeeds();
    } catch (const Error&) {
        return {};
    }
}

} // namespace ws

#pragma once

#include <cstdint>
#include <string_view>

namespace ws::zip {

// The marks and fixed sizes of the records that end a zip file, from PKWARE's APPNOTE.TXT, section 4.3.

inline constexpr std::string_view directoryMark = "PK\x01\x02";
inline constexpr std::string_view endMark = "PK\x05\x06";
inline constexpr std::string_view wideEndMark = "PK\x06\x06";
inline constexpr std::string_view wideLocatorMark = "PK\x06\x07";
inline constexpr int64_t directoryRecordBytes = 46;
inline constexpr int64_t endBytes = 22;
inline constexpr int64_t wideEndBytes = 56;
inline constexpr int64_t wideLocatorBytes = 20;
/// Of the zip64 extra field.
inline constexpr int64_t wideFieldsId = 1;

} // namespace ws::zip

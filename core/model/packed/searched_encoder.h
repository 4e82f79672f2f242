#pragma once

#include "model/packed/stored_form.h"

namespace ws {

/// For a type that has no kernel of its own: the weighted search rounds each group of `group` values, on the CPU.
/// `input` is encodable, and its rows are whole groups.
EncoderPtr searchedEncoder(TensorPtr input, int64_t group, std::vector<TensorEntry> parts,
                           std::function<StoredForm(Job&)> form);

/// Codes of `bits` each as one stream, from the lowest bit of each byte. Their number is a multiple of 8.
std::string bitStreamOf(std::span<const uint8_t> codes, int bits);
/// One code of such a stream.
unsigned codeInStream(std::string_view stream, int64_t index, int bits);

} // namespace ws

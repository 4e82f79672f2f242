#pragma once

// What Weightscope refuses to read. Each is well above any real file, and is checked before the memory is spent.
// docs/formats.md lists the main ones.

#include <cstddef>
#include <cstdint>

namespace ws::limits {

constexpr int64_t tensors = 1'000'000;
/// Low enough for recursion over dimensions.
constexpr size_t rank = 64;

/// The limit that the safetensors library has.
constexpr int64_t safetensorsHeaderBytes = 100'000'000;

constexpr int64_t jsonBytes = 200'000'000;
constexpr int64_t jsonValues = 12'000'000;
constexpr int jsonDepth = 100;

constexpr int64_t pickleBytes = 200'000'000;
/// A pickle needs about 32 of these for each tensor.
constexpr int64_t pickleInstructions = 8'000'000;
/// A distributed checkpoint describes each rank's chunk of each tensor.
constexpr int64_t distributedInstructions = 50'000'000;
constexpr size_t pickleDepth = 200;
constexpr int64_t pickleTensors = 250'000;
constexpr int64_t scriptBytes = 50'000'000;

constexpr int64_t ggufHeaderBytes = 200'000'000;
constexpr int64_t ggufKeys = 100'000;
constexpr int ggufDepth = 8;

constexpr int64_t zipDirectoryBytes = 100'000'000;
/// Of all the compressed entries of one zip file.
constexpr int64_t inflatedBytes = 500'000'000'000;

/// Fields of an ONNX file, and objects of an ExecuTorch program.
constexpr int64_t graphObjects = 20'000'000;
constexpr int graphDepth = 32;
/// An ExecuTorch program without its data segments.
constexpr int64_t programBytes = 200'000'000;
constexpr int64_t ranks = 4096;

/// The Hub lists a thousand files on a page.
constexpr int64_t hubPages = 100;
constexpr int64_t hubPageBytes = 20'000'000;
constexpr size_t hubPathBytes = 1024;

} // namespace ws::limits

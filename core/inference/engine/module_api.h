#pragma once

// The table of C functions that the LibTorch module exports. No C++ type or exception crosses it.

#include "inference/engine/array_api.h"
#include "inference/engine/input_api.h"

extern "C" {

/// Raise it with any change to this file or to those that it includes.
constexpr int32_t wsEngineVersion = 7;

/// An estimate multiplies the matrix by as many vectors as it gives values, once in each pass over the rows.
constexpr int64_t wsLeadingValues = 64;
constexpr int64_t wsEstimatePasses = 12;
/// Room for all those vectors, and one more block of them.
constexpr int64_t wsFewestEstimatedColumns = wsLeadingValues * (wsEstimatePasses + 1);

/// The engine gets weights through a callback, and so knows no file format.
struct WsMatrix {
    int64_t rows;
    int64_t columns;
    void* context;
    /// Called on the caller's thread. Returning false abandons the work.
    bool (*readRows)(void* context, int64_t firstRow, int64_t rowCount, double* out);
};

struct WsSpectrumEstimate {
    double leading[wsLeadingValues]; ///< Largest first. None is above the true value, but for rounding.
    double effectiveRank;
};

/// One component of a nested tensor, which has elements, and the shape that it is padded to.
struct WsComponent {
    const char* dtype; ///< PyTorch's name
    int64_t rank;
    const int64_t* shape;
    void* values; ///< Only read
    const int64_t* paddedShape;
    double padding;
};

/// Functions return null, or a message that lives until the thread's next call.
struct WsEngineModule {
    int32_t version;
    const char* torchVersion;
    /// Writes one value a column, largest first. The matrix has no more columns than rows.
    const char* (*singularValues)(const WsMatrix* matrix, int32_t threads, double* out);
    /// Randomized, from a fixed seed. The matrix has at least `wsFewestEstimatedColumns`.
    const char* (*estimateSpectrum)(const WsMatrix* matrix, int32_t threads, WsSpectrumEstimate* out);
    /// As `to_padded_tensor` does. Any thread may call it, and does the work alone.
    const char* (*padComponent)(const WsComponent* component, void* out);
    WsArrayApi arrays;
    WsInputApi inputs;
};

__attribute__((visibility("default"))) const WsEngineModule* weightscopeEngineModule();
}

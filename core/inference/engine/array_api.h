#pragma once

// The part of the LibTorch module's interface that computes on arrays. It offers ATen's operators by name, so the core
// composes networks and decides what is in memory, without LibTorch's headers.

#include <cstdint>

extern "C" {

// NOLINTBEGIN(performance-enum-size): the widths are part of the interface.
enum WsAttention : int32_t { WsMath, WsFlash, WsEfficient, WsCudnn }; ///< Numbered as LibTorch does
enum WsOperandKind : int32_t {
    WsNone,
    WsOneArray,
    WsArrays,
    WsInteger,
    WsIntegers,
    WsReal,
    WsFlag,
    WsText,
    WsOnDevice
};
// NOLINTEND(performance-enum-size)

constexpr int32_t wsCpu = -1;

struct WsArray;

struct WsOperand {
    WsOperandKind kind;
    int64_t integer; ///< Also a flag, a device, and how many items a list has
    double real;
    const void* items; ///< An array, a list of pointers to arrays, a list of int64_t, or a C string
};

struct WsArrayFacts {
    int64_t rank;
    const int64_t* shape;
    const int64_t* strides; ///< Null, as is `data`, for a matrix that oneDNN has packed
    int32_t type;           ///< LibTorch's ScalarType
    int32_t device;         ///< `wsCpu`, or a GPU's index
    void* data;
};

/// Arrays of sequences by heads by tokens by features. Consecutive heads may share keys and values.
struct WsAttentionCall {
    const WsArray* queries;
    const WsArray* keys;
    const WsArray* values;
    const WsArray* mask; ///< Or null
    bool isCausal;
    double scale;
};

/// Functions return null, or a message that lives until the thread's next call.
struct WsArrayApi {
    /// For the calling thread's further calls.
    const char* (*useThreads)(int32_t threads);
    /// Computes a little on a GPU, once LibTorch's CUDA library is loaded.
    const char* (*tryDevice)(int32_t device);
    const char* (*peakDeviceBytes)(int32_t device, int64_t* out);
    /// Gives back what is kept for later arrays.
    const char* (*returnMemory)(int32_t device);
    /// Uninitialised, on the CPU.
    const char* (*makeArray)(int32_t type, int64_t rank, const int64_t* shape, WsArray** out);
    void (*describe)(const WsArray* array, WsArrayFacts* out);
    void (*release)(WsArray* array);
    /// Runs an operator such as "mul.Tensor", of ATen unless it names its namespace. Operands that are left out take
    /// their defaults, and a list that is None is empty. `results` has room for `room` arrays, which must be all that
    /// it gives.
    const char* (*call)(const char* name, const WsOperand* operands, int64_t count, WsArray** results, int64_t room);
    /// Scaled dot-product attention. Where `backend` cannot take the call, it becomes math. The result may be
    /// in float16.
    const char* (*attend)(const WsAttentionCall* call, WsAttention* backend, WsArray** out);
};
}

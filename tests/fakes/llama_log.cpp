// Preloaded into llama.cpp's programs, so that they print at once. Their own log is printed by a thread that they do
// not wait for at exit, so its last pieces can be lost, or written twice.

#include <cstdarg>
#include <cstdio>

// The names and the types must be those of llama.cpp.
// NOLINTBEGIN(readability-identifier-naming, performance-enum-size)
struct common_log;
enum ggml_log_level : unsigned { GGML_LOG_LEVEL_NONE };

[[gnu::visibility("default"), gnu::format(printf, 3, 4)]]
void common_log_add(common_log* /*log*/, ggml_log_level level, const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    std::vfprintf(level == GGML_LOG_LEVEL_NONE ? stdout : stderr, format, arguments);
    va_end(arguments);
}
// NOLINTEND(readability-identifier-naming, performance-enum-size)

#include "inference/engine/input_api.h"

#include <csv.h>

namespace ws {

bool readCells(const char* text, int64_t bytes, char delimiter, char quote, const WsCellSink* sink) {
    struct Reading {
        const WsCellSink* sink;
        bool goesOn = true;
    } reading{sink};
    const auto onCell = [](void* cell, size_t length, void* context) {
        auto& self = *static_cast<Reading*>(context);
        self.goesOn = self.goesOn &&
                      self.sink->cell(self.sink->context, static_cast<const char*>(cell), static_cast<int64_t>(length));
    };
    const auto onRow = [](int /*terminator*/, void* context) {
        auto& self = *static_cast<Reading*>(context);
        self.goesOn = self.goesOn && self.sink->endRow(self.sink->context);
    };
    csv_parser parser{};
    csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
    csv_set_delim(&parser, static_cast<unsigned char>(delimiter));
    csv_set_quote(&parser, static_cast<unsigned char>(quote));
    // Spaces around a text are part of it.
    csv_set_space_func(&parser, [](unsigned char) { return 0; });
    const auto size = static_cast<size_t>(bytes);
    const bool isSound = csv_parse(&parser, text, size, onCell, onRow, &reading) == size &&
                         csv_fini(&parser, onCell, onRow, &reading) == 0;
    csv_free(&parser);
    return isSound;
}

} // namespace ws

#include "edit/pad/pad_step.h"

#include "base/text.h"
#include "edit/fields.h"

#include <bit>
#include <cmath>
#include <tuple>

namespace ws {
namespace {

auto comparedFields(const PadStep& step) {
    // Bound by position, so that a new field cannot be forgotten.
    const auto& [dimension, goal, size, value, first, selection, densifies, blockSize, degree] = step;
    return std::tuple(dimension, goal, size, std::bit_cast<uint64_t>(step.constant()), step.takesMean(), first,
                      selection, densifies, blockSize, degree);
}

} // namespace

bool PadStep::operator==(const PadStep& other) const {
    return comparedFields(*this) == comparedFields(other);
}

bool PadStep::parseNested(std::string_view text) {
    if (!isOneOf(text, {"leave", "dense"})) {
        fail<UsageError>("'{}' is not a way to treat nested tensors; use leave or dense.", text);
    }
    return text == "dense";
}

std::string PadStep::summary() const {
    return fmt::format("Pad {} to {}", dimension ? fmt::format("dimension {}", *dimension) : "the vocabulary",
                       goal == Goal::Longest ? "the longest"
                                             : (goal == Goal::Multiple ? "a multiple of " : "") + formatCount(size));
}

void PadStep::validate() const {
    if (goal != Goal::Longest && size < 1) {
        fail<UsageError>("Nothing can be padded to {}; give a length or multiple of 1 or more.", size);
    }
    if (!dimension && (goal == Goal::Longest || first || selection != Selection())) {
        fail<UsageError>(
            "The vocabulary is padded as a whole and at its end; leave out longest, first, only and skip.");
    }
    if (!dimension && densifiesNested) {
        fail<UsageError>("Nested tensors are made dense when a dimension is padded, and not with the vocabulary.");
    }
    if (blockSize < 0 || tensorParallel < 0) {
        fail<UsageError>("A block size or tensor-parallel degree is not negative; give 1 or more, or 0 for no check.");
    }
}

void PadStep::chooseMean() {
    if (dimension || constant() != 0) {
        fail<UsageError>("Mean rows are for the vocabulary, and take no value; leave one of them out.");
    }
    value.reset();
}

void PadStep::write(Json& object) const {
    if (dimension) {
        object["dim"] = *dimension;
    } else {
        object["vocab"] = true;
    }
    if (goal == Goal::Longest) {
        object["longest"] = true;
    } else {
        object[goal == Goal::Length ? "to" : "multiple"] = size;
    }
    if (takesMean()) {
        object["mean"] = true;
    } else if (const double number = constant(); std::isfinite(number)) {
        object["value"] = number;
    } else {
        object["value"] = std::isnan(number) ? "nan" : number > 0 ? "inf" : "-inf";
    }
    if (first) {
        object["first"] = true;
    }
    if (densifiesNested) {
        object["nested"] = "dense";
    }
    if (blockSize != 0) {
        object["block_size"] = blockSize;
    }
    if (tensorParallel != 0) {
        object["tp"] = tensorParallel;
    }
    writeSelection(object, selection);
}

void PadStep::read(Fields& fields) {
    dimension = fields.integer("dim");
    if (dimension.has_value() == fields.flag("vocab").value_or(false)) {
        fail(R"(padding needs one subject; give either "dim" or "vocab".)");
    }
    const auto length = fields.integer("to");
    const auto multiple = fields.integer("multiple");
    const bool longest = fields.flag("longest").value_or(false);
    if (int{length.has_value()} + int{multiple.has_value()} + int{longest} != 1) {
        fail(R"(padding needs one goal; give one of "to", "multiple" and "longest".)");
    }
    goal = length ? Goal::Length : multiple ? Goal::Multiple : Goal::Longest;
    size = length.value_or(multiple.value_or(size));
    value = fields.anyFloat("value");
    densifiesNested = parseNested(fields.text("nested").value_or("leave"));
    if (densifiesNested && !value) {
        fail(R"(making nested tensors dense needs a "value"; give one that the data does not hold.)");
    }
    blockSize = fields.integer("block_size").value_or(0);
    tensorParallel = fields.integer("tp").value_or(0);
    if (const std::optional<bool> mean = fields.flag("mean"); mean == true) {
        chooseMean();
    } else if (mean) {
        value = constant();
    }
    first = fields.flag("first").value_or(false);
    selection = fields.selection();
}

} // namespace ws

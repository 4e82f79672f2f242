#pragma once

// How the Evaluate page writes its runs, tables and texts.

#include "common/table.h"
#include "study/quality_text.h"

namespace ws {

std::string describeRun(const RunReport& run);

std::vector<Table::Column> damageColumns(const std::function<Damage(size_t)>& damageOf, const Baseline& original);

/// As `shown`, but line feeds and tabs stay what they are.
QString shownProse(std::string_view text);

} // namespace ws

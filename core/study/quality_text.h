#pragma once

// How the figures of an evaluation are written.

#include "inference/evaluation/evaluate.h"

namespace ws {

std::string formatPerplexity(double value);
std::string formatStandardError(double error);
/// "+12.5%", or "× 40" once it has more than doubled.
std::string formatGrowth(double before, double after);
std::string formatDivergence(double nats);
std::string formatAgreement(double share);
std::string formatCosine(double cosine);
/// "perplexity 31.20 ± 1.90 (+4.1%), mean KL 0.052, top-1 agreement 88.0%"
std::string describeDamage(const Damage& damage, const Baseline& original);

/// The figure that says most for a model's task, which a sweep plots.
struct MainFigure {
    const char* name;
    double original;
    double (*of)(const Damage&);
    std::string (*format)(double);
};

MainFigure mainFigureOf(const Baseline& original);

} // namespace ws

#pragma once

#include "base/hub/hub_settings.h"
#include "formats/stores/stores.h"

namespace ws {

/// The downloaded models that have weights, each at its main branch, by name.
std::vector<LocalModel> listCachedModels(const fs::path& cache);

/// "org/name" for a folder "models--org--name", and empty for any other.
std::string cachedRepositoryName(const fs::path& repository);

/// For a name that is none of `models`. Fails if it was meant for one of the cache.
void explainAbsenceFromCache(const fs::path& name, const std::vector<LocalModel>& models);

} // namespace ws

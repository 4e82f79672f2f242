#pragma once

#include "inference/engine/module_api.h"

namespace ws {

/// `WsEngineModule::estimateSpectrum`, except that it throws.
void estimateByLanczos(const WsMatrix& matrix, WsSpectrumEstimate& out);

} // namespace ws

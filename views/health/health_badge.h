#pragma once

#include "document/document.h"

#include <QPushButton>

namespace ws {

/// Repeats the Health page's verdict. It starts no check, since that reads the whole model.
class HealthBadge : public QPushButton {
public:
    explicit HealthBadge(const Document& document);

    /// Without a verdict it shows only what opening the model found.
    void setVerdict(const QString& verdict, const char* tone);

private:
    const Document& document_;
    bool hasVerdict_ = false;
};

} // namespace ws

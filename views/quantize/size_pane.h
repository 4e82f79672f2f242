#pragma once

#include "document/document.h"
#include "study/size_search.h"

#include <QWidget>

class QLineEdit;
class QPushButton;

namespace ws {

class Banner;
class Picker;
class ScatterPlot;

/// The best quality for each size, beside the standard mixes, and the recipe for a size that a person asks for.
class SizePane : public QWidget {
    Q_OBJECT

public:
    explicit SizePane(Document& document);

    bool isSettled() const { return !worker_.isBusy(); }

Q_SIGNALS:
    void typesChosen();

private:
    /// The document's recipe without the types that a search has chosen.
    Recipe searchedRecipe() const;
    Target target() const;
    SizeLimit typedLimit() const;
    void fit(const std::function<SizeLimit()>& limit);
    void forgetStaleSearch();
    void choose(const QString& label);
    void present();
    void showControls();

    Document& document_;
    std::shared_ptr<const SizeSearch> search_;
    std::tuple<ModelPtr, Recipe, Target> searched_;
    std::optional<SizePoint> chosen_;
    Worker worker_;
    Picker* kind_;
    QLineEdit* size_;
    QLineEdit* context_;
    Picker* runtime_;
    QPushButton* fit_;
    ScatterPlot* plot_;
    Banner* error_;
};

} // namespace ws

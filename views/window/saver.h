#pragma once

#include "common/offers.h"
#include "document/document.h"

namespace ws {

class Diagram;
class Plot;
struct RecipeFile;

/// Asks where to save a plot, table, tensor or the like of a document, and writes it there whole or not at all.
class Saver : public QObject {
    Q_OBJECT

public:
    Saver(const Document& document, QWidget* page);

    void savePlot(Plot& plot);
    void saveDiagram(const std::shared_ptr<const Diagram>& diagram);
    void saveRecipe(const RecipeFile& file);
    void saveTable(const OffersTable& table);
    void saveTensor(const OffersTensor& source);

    bool isBusy() const;

Q_SIGNALS:
    void started(const QString& message);
    void saved(const QString& message);
    void failed(const QString& message);

private:
    void write(const QString& path, std::function<void(Job&, const Model&, const fs::path&)> work);

    const Document& document_;
    QWidget* page_;
};

} // namespace ws

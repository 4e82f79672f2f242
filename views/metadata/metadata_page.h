#pragma once

#include "document/document.h"
#include "model/metadata.h"
#include "tokenizer/vocabulary.h"

#include <QWidget>

class QLabel;
class QLineEdit;
class QListWidget;
class QPlainTextEdit;

namespace ws {

class Banner;
class Table;

/// Configs, GGUF keys, saved values and the vocabulary. It reads them when first shown.
class MetadataPage : public QWidget {
    Q_OBJECT

public:
    explicit MetadataPage(Document& document);

    void focusSearch();
    bool isSettled() const { return !reader_.isBusy() && !searcher_.isBusy(); }

Q_SIGNALS:
    /// A token's row in the embedding, which is a weight of the document's counted model.
    void placeChosen(size_t weight, const ws::Shape& index);

protected:
    void showEvent(QShowEvent* event) override;

private:
    void read();
    /// Null while the vocabulary, or nothing, is chosen.
    std::shared_ptr<const MetadataSection> section() const;
    void list();
    void listTokens();
    void openToken(int64_t id);

    Document& document_;
    Worker reader_;
    Worker searcher_;
    ListingPtr shownFor_;
    std::shared_ptr<const std::vector<MetadataSection>> sections_;
    std::shared_ptr<const Vocabulary> vocabulary_; ///< Null until it is first listed
    QListWidget* sources_;
    QLineEdit* search_;
    QLabel* count_;
    Banner* problem_;
    Table* table_;
    QPlainTextEdit* value_;
};

} // namespace ws

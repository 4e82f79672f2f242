#pragma once

#include "analysis/health/health.h"
#include "document/document.h"

#include <QWidget>

class QLabel;
class QPushButton;

namespace ws {

class Banner;
class Table;

/// What is wrong with the model. It checks when first shown, unless that would download the model.
class HealthPage : public QWidget {
    Q_OBJECT

public:
    explicit HealthPage(Document& document);

    bool isSettled() const { return !checker_.isBusy(); }

Q_SIGNALS:
    /// A weight of the document's counted model. The index is empty for the whole of it.
    void placeChosen(size_t weight, const ws::Shape& index);
    void configWanted();
    /// In a few words, with a tone of resources/style.qss. Empty while there is nothing to say.
    void verdictChanged(const QString& verdict, const char* tone);

protected:
    void showEvent(QShowEvent* event) override;

private:
    void check();
    void checkIfLocal();
    void showVerdict(int64_t errors, int64_t warnings);
    void setFindings(const std::shared_ptr<const std::vector<Finding>>& findings, std::vector<CheckResult> results);
    void present();
    void open(const Finding& finding);

    Document& document_;
    Worker checker_;
    ListingPtr checked_;
    std::shared_ptr<const std::vector<Finding>> findings_; ///< Null until a check has ended
    std::vector<CheckResult> results_;                     ///< The first is the total of all checks
    QLabel* verdict_;
    std::array<QPushButton*, 3> severities_;
    QPushButton* stop_;
    Banner* error_;
    Banner* omissions_;
    Table* table_;
    Table* checks_;
    QLabel* nothing_;
};

} // namespace ws

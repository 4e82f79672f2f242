#include "window/action_search.h"

#include "common/widgets.h"

#include <QApplication>
#include <QKeyEvent>
#include <QLineEdit>
#include <QListWidget>
#include <QMenu>
#include <QTimer>

namespace ws {

ActionSearch::ActionSearch(const QWidget& menuBar, QWidget* parent)
    : QDialog(parent), search_(makeSearchBox("actionSearch", "Search actions", "Type the name of an action")),
      list_(new QListWidget) {
    setWindowTitle("Search actions");
    setAttribute(Qt::WA_DeleteOnClose);
    resize(520, 420);
    list_->setObjectName("actionList");
    list_->setAccessibleName("Actions");
    list_->setFocusPolicy(Qt::NoFocus);
    list_->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    setLayout(makeColumn({search_, list_}, 8, {12, 12, 12, 8}));
    collect(menuBar, {});
    filter();
    connect(search_, &QLineEdit::textChanged, this, &ActionSearch::filter);
    connect(search_, &QLineEdit::returnPressed, this, &ActionSearch::runCurrent);
    connect(list_, &QListWidget::itemClicked, this, &ActionSearch::runCurrent);
}

void ActionSearch::collect(const QWidget& menu, const QString& path) {
    for (QAction* action : menu.actions()) {
        const QString name = path + action->text().replace(QRegularExpression("&(.)"), "\\1");
        if (action->menu() != nullptr) {
            collect(*action->menu(), name + " › ");
        } else if (action->isEnabled() && !action->isSeparator()) {
            actions_.emplace_back(action);
            list_->addItem(name);
            QWidget* keys = new QWidget;
            keys->setAttribute(Qt::WA_TransparentForMouseEvents);
            keys->setLayout(
                makeRow({nullptr, makeLabel(action->shortcut().toString(QKeySequence::NativeText), "muted")}));
            list_->setItemWidget(list_->item(list_->count() - 1), keys);
        }
    }
}

void ActionSearch::filter() {
    const QStringList words = search_->text().split(' ', Qt::SkipEmptyParts);
    int first = -1;
    for (int row = list_->count(); row-- > 0;) {
        QListWidgetItem& item = *list_->item(row);
        item.setHidden(!std::ranges::all_of(
            words, [&](const QString& word) { return item.text().contains(word, Qt::CaseInsensitive); }));
        first = item.isHidden() ? first : row;
    }
    list_->setCurrentRow(first);
}

void ActionSearch::runCurrent() {
    if (const int row = list_->currentRow(); row >= 0) {
        if (QAction* action = actions_[static_cast<size_t>(row)]) {
            // The action runs after this popup has closed, so that the focus is back where it was.
            QTimer::singleShot(0, action, &QAction::trigger);
        }
        accept();
    }
}

void ActionSearch::keyPressEvent(QKeyEvent* event) {
    if (event->key() != Qt::Key_Up && event->key() != Qt::Key_Down) {
        QDialog::keyPressEvent(event);
        return;
    }
    const int step = event->key() == Qt::Key_Up ? -1 : 1;
    for (int row = list_->currentRow() + step; row >= 0 && row < list_->count(); row += step) {
        if (!list_->item(row)->isHidden()) {
            list_->setCurrentRow(row);
            return;
        }
    }
}

} // namespace ws

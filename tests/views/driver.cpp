#include "views/driver.h"

#include "common/theme.h"

#include <QAbstractItemModelTester>
#include <QtWidgets>

namespace ws::test {
namespace {

bool checksItemModels = false;

void attachModelTesters(const QWidget& window) {
    for (const QAbstractItemView* view : window.findChildren<QAbstractItemView*>()) {
        QAbstractItemModel* model = view->model();
        const bool isOurs = view->objectName() == "tensorTree" || view->inherits("ws::Table");
        if (isOurs && model != nullptr && model->findChild<QAbstractItemModelTester*>() == nullptr) {
            new QAbstractItemModelTester(model, model);
        }
    }
}

/// Calls `answer` on the next modal dialog of this type.
template <typename Dialog>
void whenShown(QObject* owner, std::function<void(Dialog&)> answer) {
    auto* watch = new QTimer(owner);
    QObject::connect(watch, &QTimer::timeout, owner, [watch, answer = std::move(answer)] {
        if (auto* dialog = qobject_cast<Dialog*>(QApplication::activeModalWidget())) {
            watch->stop();
            answer(*dialog);
        }
    });
    watch->start(10);
}

} // namespace

void WindowDriver::start() {
    bench_ = std::make_unique<Bench>();
    settings_ = std::make_unique<QTemporaryDir>();
    QSettings::setPath(QSettings::IniFormat, QSettings::UserScope, settings_->path());
    QSettings::setPath(QSettings::NativeFormat, QSettings::UserScope, settings_->path());
    // Shared, so that the sample is calibrated once.
    static const QTemporaryDir cache;
    qputenv("WEIGHTSCOPE_CACHE", cache.path().toUtf8());
    qputenv("XDG_STATE_HOME", settings_->path().toUtf8());
    QApplication::setAttribute(Qt::AA_DontUseNativeDialogs);
    restart();
}

void WindowDriver::restart() {
    window_.reset();
    theme::apply();
    window_ = std::make_unique<MainWindow>(bench_->workspace);
    window_->show();
    window_->activateWindow();
    QVERIFY(QTest::qWaitForWindowActive(window_.get()));
}

void WindowDriver::stop() {
    window_.reset();
    bench_.reset();
}

ModelPage& WindowDriver::model() const {
    if (window_->currentModel() == nullptr) {
        qFatal("No model is open. %s", qPrintable(text("openError")));
    }
    return *window_->currentModel();
}

QWidget* WindowDriver::findWidget(const QString& name, bool (*isWanted)(QWidget*)) const {
    QWidget* best = nullptr;
    const auto rank = [&](const QWidget* widget) {
        return widget->isVisible() ? 2 : window_->currentModel() != nullptr && model().isAncestorOf(widget) ? 1 : 0;
    };
    for (QWidget* widget : window_->findChildren<QWidget*>(name)) {
        if (isWanted(widget) && (best == nullptr || rank(widget) > rank(best))) {
            best = widget;
        }
    }
    if (best == nullptr) {
        qFatal("There is no widget '%s'.", qPrintable(name));
    }
    return best;
}

QWidget* WindowDriver::findInSight(const QString& name) const {
    QWidget* widget = find(name);
    if (!widget->isVisible()) {
        qFatal("'%s' is out of sight, where a person could not reach it.", qPrintable(name));
    }
    return widget;
}

QString WindowDriver::text(const char* label) const {
    return find<QLabel>(label)->text();
}

QString WindowDriver::captionOf(const char* figure) const {
    return find(figure)->parentWidget()->findChild<QLabel*>()->text();
}

QStringList WindowDriver::column(const char* view, int column) const {
    const QAbstractItemModel& rows = *find<QAbstractItemView>(view)->model();
    QStringList cells;
    for (int row = 0; row < rows.rowCount(); ++row) {
        cells.append(rows.index(row, column).data().toString());
    }
    return cells;
}

void WindowDriver::verifyFitsSmallScreen() const {
    const QSize small(1280, 720 - 70);
    window_->resize(small);
    settle();
    QCOMPARE(window_->size().expandedTo(window_->minimumSizeHint()), small);
    const auto* area = find<QScrollArea>("pageArea");
    QCOMPARE(area->widget()->size(), area->size());
}

void WindowDriver::settle() const {
    const auto isSettled = [this] {
        if (checksItemModels) {
            attachModelTesters(*window_);
        }
        return std::ranges::all_of(window_->findChildren<ModelPage*>(), &ModelPage::isSettled);
    };
    // Layouts and queued replots run between the rounds, and may ask for a new picture.
    for (int round = 0; round < 3; ++round) {
        QTest::qWait(5);
        QVERIFY(QTest::qWaitFor(isSettled, patience));
    }
}

void WindowDriver::finishScan() const {
    QVERIFY(QTest::qWaitFor([this] { return !document().scanner().worker().isBusy(); }, patience));
    settle();
}

void WindowDriver::open(const fs::path& path) const {
    window_->open(QString::fromStdString(path));
    settle();
}

void WindowDriver::open(const std::map<std::string, TensorPtr>& tensors, const std::string& name) const {
    writeSafetensors(bench_->job, bench_->path(name), tensors);
    open(bench_->path(name));
}

void WindowDriver::choose(const QString& name) const {
    click("pageValues");
    type("tensorSearch", name);
    const auto* tree = find<QTreeView>("tensorTree");
    QModelIndex leaf;
    while (tree->model()->rowCount(leaf) > 0) {
        leaf = tree->model()->index(0, 0, leaf);
    }
    clickAt("tensorTree", tree->visualRect(leaf).center());
    find<QLineEdit>("tensorSearch")->clear();
    settle();
    QCOMPARE(text("tensorTitle"), name);
}

void WindowDriver::click(const QString& name) const {
    const QWidget* widget = findInSight(name);
    clickAt(name, widget->inherits("QCheckBox") ? QPoint(8, widget->height() / 2) : widget->rect().center());
}

void WindowDriver::clickAt(const QString& name, QPoint place) const {
    QWidget* widget = findInSight(name);
    const auto* view = qobject_cast<QAbstractItemView*>(widget);
    if ((widget->focusPolicy() & Qt::ClickFocus) != 0) {
        widget->setFocus(Qt::MouseFocusReason);
    }
    QTest::mouseClick(view != nullptr ? view->viewport() : widget, Qt::LeftButton, {}, place);
    settle();
}

void WindowDriver::clickCell(const QString& view, int row, int column) const {
    auto* rows = find<QAbstractItemView>(view);
    const QModelIndex cell = rows->model()->index(row, column);
    QVERIFY(cell.isValid());
    rows->scrollTo(cell);
    clickAt(view, {rows->visualRect(cell).left() + 10, rows->visualRect(cell).center().y()});
}

void WindowDriver::clickHeader(const QString& view, int column) const {
    for (const QHeaderView* header : findInSight(view)->findChildren<QHeaderView*>()) {
        if (header->orientation() == Qt::Horizontal) {
            QTest::mouseClick(header->viewport(), Qt::LeftButton, {},
                              {header->sectionViewportPosition(column) + header->sectionSize(column) / 2, 8});
        }
    }
    settle();
}

void WindowDriver::hover(const QString& name, QPoint place) const {
    QWidget* widget = findInSight(name);
    QMouseEvent move(QEvent::MouseMove, place, widget->mapToGlobal(place), {}, {}, {});
    QApplication::sendEvent(widget, &move);
}

void WindowDriver::drag(const QString& name, QPoint from, QPoint to) const {
    QWidget* widget = findInSight(name);
    QTest::mousePress(widget, Qt::LeftButton, {}, from);
    QTest::mouseMove(widget, to);
    QTest::mouseRelease(widget, Qt::LeftButton, {}, to);
    settle();
}

void WindowDriver::scroll(const QString& name, int notches) const {
    QWidget* widget = findInSight(name);
    const QPoint middle = widget->rect().center();
    QWheelEvent wheel(middle, widget->mapToGlobal(middle), {}, {0, 120 * notches}, {}, {}, Qt::NoScrollPhase, false);
    QApplication::sendEvent(widget, &wheel);
    settle();
}

void WindowDriver::type(const QString& name, const QString& text) const {
    QWidget* box = findInSight(name);
    box->setFocus();
    QTest::keyClick(box, Qt::Key_A, Qt::ControlModifier);
    QTest::keyClick(box, Qt::Key_Delete);
    QTest::keyClicks(box, text);
    settle();
}

void WindowDriver::pick(const QString& name, const QString& choice) const {
    auto* picker = qobject_cast<QComboBox*>(findInSight(name));
    const int index = picker->findText(choice, Qt::MatchContains);
    QVERIFY2(index >= 0, qPrintable(name + " does not offer " + choice));
    picker->setCurrentIndex(index);
    Q_EMIT picker->activated(index);
    settle();
}

void WindowDriver::press(const QString& keys) const {
    // Without a window manager, nothing gives the focus back after a dialog.
    QWidget* top = QApplication::activeModalWidget() != nullptr ? QApplication::activeModalWidget() : window_.get();
    top->activateWindow();
    QVERIFY(QTest::qWaitForWindowActive(top));
    const QKeyCombination combination = QKeySequence(keys)[0];
    QTest::keyClick(top->windowHandle(), combination.key(), combination.keyboardModifiers());
    settle();
}

void WindowDriver::drop(QWidget& target, const QString& path) const {
    QMimeData data;
    path.startsWith("hf://") ? data.setText(path) : data.setUrls({QUrl::fromLocalFile(path)});
    QDragEnterEvent enter({5, 5}, Qt::MoveAction | Qt::CopyAction, &data, Qt::LeftButton, {});
    QApplication::sendEvent(&target, &enter);
    QVERIFY(enter.isAccepted());
    QDropEvent drop({5, 5}, Qt::MoveAction | Qt::CopyAction, &data, Qt::LeftButton, Qt::ShiftModifier);
    QApplication::sendEvent(&target, &drop);
    QCOMPARE(drop.dropAction(), Qt::CopyAction);
    settle();
}

void WindowDriver::trigger(const QString& text) const {
    const QList<QAction*> actions = window_->findChildren<QAction*>();
    const auto action =
        std::ranges::find_if(actions, [&](const QAction* each) { return each->text().remove('&').startsWith(text); });
    QVERIFY2(action != actions.end() && (*action)->isEnabled(), qPrintable(text));
    (*action)->trigger();
    settle();
}

void WindowDriver::willChooseFile(const QString& path) const {
    whenShown<QFileDialog>(window_.get(), [path](QFileDialog& dialog) {
        dialog.findChild<QLineEdit*>("fileNameEdit")->setText(path);
        static_cast<QDialog&>(dialog).accept();
    });
}

void WindowDriver::willAnswer(const QString& button, const QString& thenFile) const {
    whenShown<QMessageBox>(window_.get(), [this, button, thenFile](const QMessageBox& question) {
        if (!thenFile.isEmpty()) {
            willChooseFile(thenFile);
        }
        for (QAbstractButton* each : question.buttons()) {
            if (each->text().remove('&') == button) {
                each->click();
            }
        }
    });
}

HeldWorkers::HeldWorkers(Job& job)
    : holder_([this, &job](const std::stop_token& stop) {
          job.forEach(job.threads(), [&](int64_t) {
              for (++held_; !stop.stop_requested();) {
                  QThread::msleep(1);
              }
          });
      }) {
    QTRY_COMPARE(held_.load(), job.threads());
}

void WindowTest::init() {
    checksItemModels = true;
    start();
}

} // namespace ws::test

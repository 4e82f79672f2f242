#include "window/manual_dialog.h"

#include "base/system.h"
#include "common/widgets.h"

#include <QClipboard>
#include <QFileInfo>
#include <QGuiApplication>
#include <QTextBrowser>
#include <QToolTip>

namespace ws {
namespace {

constexpr int manualWidth = 900;

class ManualBrowser final : public QTextBrowser {
public:
    QVariant loadResource(int type, const QUrl& name) override {
        const QVariant resource = QTextBrowser::loadResource(type, name);
        const QImage picture =
            type == QTextDocument::ImageResource ? QImage::fromData(resource.toByteArray()) : QImage();
        constexpr int widest = manualWidth - 80;
        return picture.width() > widest ? picture.scaledToWidth(widest, Qt::SmoothTransformation) : resource;
    }
};

} // namespace

ManualDialog::ManualDialog(QWidget* parent) : QDialog(parent) {
    setWindowTitle("Weightscope manual");
    setAttribute(Qt::WA_DeleteOnClose);
    resize(manualWidth, 640);
    auto* browser = new ManualBrowser;
    browser->setObjectName("manual");
    browser->setAccessibleName("Manual");
    browser->setOpenLinks(false);
    connect(browser, &QTextBrowser::anchorClicked, browser, [browser](const QUrl& link) {
        const QUrl target = browser->source().resolved(link);
        if (target.isLocalFile() && QFileInfo(target.toLocalFile()).isFile()) {
            browser->setSource(target);
        } else {
            QGuiApplication::clipboard()->setText(link.toString());
            QToolTip::showText(QCursor::pos(), "This is not part of the manual. Its address was copied.", browser);
        }
    });
    browser->setFrameShape(QFrame::NoFrame);
    browser->document()->setDocumentMargin(16);
    const QString readme =
        QString::fromStdString((programFolder().parent_path() / "share/doc/weightscope/README.md").string());
    if (QFileInfo::exists(readme)) {
        browser->setSource(QUrl::fromLocalFile(readme));
    } else {
        browser->setPlainText("The manual was not installed. It belongs at " + readme + ".");
    }
    QPushButton* back = makeButton("Back", "manualBack", "quiet");
    QPushButton* home = makeButton("Contents", "manualHome", "quiet");
    back->setEnabled(false);
    connect(browser, &QTextBrowser::backwardAvailable, back, &QPushButton::setEnabled);
    connect(back, &QPushButton::clicked, browser, &QTextBrowser::backward);
    connect(home, &QPushButton::clicked, browser, &QTextBrowser::home);
    setLayout(makeColumn({makeRow({back, home, nullptr}, 2, {8, 6, 8, 6}), browser}, 0));
}

} // namespace ws

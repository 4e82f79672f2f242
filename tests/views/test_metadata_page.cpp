#include "views/driver.h"

#include "base/system.h"

#include <QApplication>
#include <QClipboard>
#include <QPlainTextEdit>

using namespace ws;
using namespace ws::test;

class MetadataPageTest : public WindowTest {
    Q_OBJECT

private Q_SLOTS:
    void theConfigCanBeSearchedCopiedAndRead() {
        const std::string notes = "<b>first</b>\nsecond";
        writeFile(bench().path("m/config.json"), jsonText({{"rope", {{"factor", 8}}}, {"notes", notes}}));
        writeSafetensors(bench().job, bench().path("m/model.safetensors"), {{"a.weight", normalTensor({2, 2}, 1)}});
        open(bench().path("m"));
        click("pageMetadata");
        press("Ctrl+F");
        QVERIFY(find("metadataSearch")->hasFocus());
        type("metadataSearch", "FACTOR");
        QCOMPARE(column("metadata"), QStringList{"rope.factor"});
        clickCell("metadata", 0, 1);
        press("Ctrl+C");
        QCOMPARE(QApplication::clipboard()->text(), "8");
        type("metadataSearch", "second");
        clickCell("metadata", 0);
        QCOMPARE(find<QPlainTextEdit>("metadataValue")->toPlainText(), notes.c_str());
    }

    void aTokenLeadsToItsRowOfTheEmbedding() {
        open(sampleModelFolder());
        click("pageMetadata");
        clickCell("metadataSources", static_cast<int>(column("metadataSources").indexOf("Vocabulary")));
        QCOMPARE(text("metadataCount"), "500 tokens in tokenizer.json");
        type("metadataSearch", "the");
        QVERIFY(column("metadata", 2).contains("“ the”"));
        type("metadataSearch", "321");
        QCOMPARE(column("metadata").front(), "321");
        clickCell("metadata", 0);
        press("Return");
        QCOMPARE(text("tensorTitle"), "model.embed_tokens.weight");
        QVERIFY(text("heatmapReadout").startsWith("[321, 0] = "));
    }

    void aBareFileSaysThatThereIsNothing() {
        open({{"a.weight", normalTensor({2, 2}, 1)}});
        click("pageMetadata");
        VERIFY_CONTAINS(text("metadataCount"), "nothing but tensors");
    }
};

REGISTER_TEST(MetadataPageTest)
#include "test_metadata_page.moc"

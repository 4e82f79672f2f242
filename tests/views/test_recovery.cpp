#include "views/driver.h"

#include "base/system.h"
#include "window/recovery_bar.h"

using namespace ws;
using namespace ws::test;

class RecoveryTest : public WindowTest {
    Q_OBJECT

    /// A window that goes without being closed is one that died.
    Recipe dieWhileEditing(const std::string& name = "m.safetensors") {
        open({{"fc.weight", normalTensor({8, 64}, 1)}}, name);
        press("Ctrl+R");
        trigger("Prune single weights");
        type("pruneAmount", "30%\r");
        waitForBackup();
        Recipe recipe = document().recipe();
        restart();
        return recipe;
    }

    void waitForBackup() const { QTRY_VERIFY(model().keeper().isSettled()); }

    bool isOffered() const {
        const auto* bar = find<RecoveryBar>("recovery");
        [&] { QTRY_VERIFY(bar->isSettled()); }();
        return bar->isVisible();
    }

    static qsizetype backupCount() {
        return fs::exists(RecipeBackup::usualShelf()) ? namesIn(RecipeBackup::usualShelf()).size() : 0;
    }

private Q_SLOTS:
    void aRecipeIsOfferedUntilItIsRestoredAndSaved() {
        QVERIFY(!isOffered());
        const Recipe recipe = dieWhileEditing();
        QVERIFY(isOffered());
        VERIFY_CONTAINS(text("recoveryTitle"), "m.safetensors");
        VERIFY_CONTAINS(text("recoverySteps"), "30%");
        QVERIFY(window().close());
        restart();
        QVERIFY(isOffered());

        click("restoreRecipe");
        QVERIFY(!isOffered());
        QVERIFY(document().recipe() == recipe);
        QVERIFY(document().hasUnsavedRecipe());
        QCOMPARE(text("recipeDoubt"), "");
        restart();
        QVERIFY(isOffered());
        QCOMPARE(backupCount(), 1);

        click("restoreRecipe");
        willChooseFile(pathOf("r.json"));
        trigger("Save recipe");
        waitForBackup();
        QCOMPARE(backupCount(), 0);
    }

    void aRecipeThatWasGivenUpIsNotOffered() {
        dieWhileEditing();
        QVERIFY(isOffered());
        click("discardRecovered");
        QVERIFY(!isOffered());
        QCOMPARE(backupCount(), 0);

        for (const char* ending : {"Undo", "Close model", "Quit"}) {
            open(bench().path("m.safetensors"));
            model().setRecipeShown(true);
            trigger("Prune single weights");
            waitForBackup();
            QCOMPARE(backupCount(), 1);
            willAnswer("Discard");
            trigger(ending);
            QTRY_COMPARE(backupCount(), 0);
            restart();
        }
    }

    void aRunningWindowsRecipeIsNotOffered() {
        open(sampleModelFolder());
        press("Ctrl+R");
        trigger("Prune single weights");
        waitForBackup();
        QCOMPARE(backupCount(), 1);
        QVERIFY(RecipeBackup::findAbandoned(RecipeBackup::usualShelf()).empty());
    }

    void aRecipeWhoseModelIsGoneCanStillBeSaved() {
        const Recipe recipe = dieWhileEditing();
        fs::remove(bench().path("m.safetensors"));
        QVERIFY(isOffered());
        click("restoreRecipe");
        VERIFY_CONTAINS(text("openError"), "m.safetensors");
        QVERIFY(isOffered());
        willChooseFile(pathOf("r.json"));
        click("saveRecovered");
        QVERIFY(!isOffered());
        const RecipeFile saved = loadRecipe(bench().path("r.json"));
        QVERIFY(saved.recipe == recipe);
        QCOMPARE(saved.origin.value_or(RecipeOrigin{.name = "", .path = "none"}).path, "");
    }

    void anUnfinishedStepIsKeptToo() {
        open(sampleModelFolder());
        const Recipe recipe{{{PruneStep{.method = PruneStep::Method::Pattern, .pattern = {4, 2}}}, {RenameStep{}}}};
        QVERIFY(!errorOf([&] { recipe.validate(); }).isEmpty());
        document().setRecipe(recipe, "Edit");
        waitForBackup();
        restart();
        QVERIFY(isOffered());
        willChooseFile(pathOf("r.json"));
        click("saveRecovered");
        QVERIFY(!isOffered());
        open(sampleModelFolder());
        willChooseFile(pathOf("r.json"));
        trigger("Open recipe");
        QVERIFY(document().recipe() == recipe);
    }

    void restoringAsksBeforeItReplacesAnUnsavedRecipe() {
        const Recipe lost = dieWhileEditing();
        open(bench().path("m.safetensors"));
        const Recipe newer{{{CastStep{}}}};
        document().setRecipe(newer, "Edit");
        QVERIFY(isOffered());
        willAnswer("Cancel");
        click("restoreRecipe");
        QVERIFY(isOffered() && document().recipe() == newer);
        willAnswer("Discard");
        click("restoreRecipe");
        QVERIFY(!isOffered() && document().recipe() == lost);
    }

    void aRecipeIsNotSavedOverItsModel() {
        dieWhileEditing("m.json");
        QVERIFY(isOffered());
        willChooseFile(pathOf("m.json"));
        willAnswer("Yes");
        click("saveRecovered");
        QVERIFY(isOffered());
        VERIFY_CONTAINS(text("openError"), "never modified");
    }

    void aBackupFromANewerVersionIsLeftAlone() {
        fs::create_directories(RecipeBackup::usualShelf() / "a");
        writeFile(RecipeBackup::usualShelf() / "a/recipe.json", R"({"format": "weightscope-recipe", "version": 2})");
        restart();
        QVERIFY(!isOffered());
        QCOMPARE(backupCount(), 1);
    }

    void aRecipeForAnotherModelSaysSo() {
        dieWhileEditing();
        writeSafetensors(bench().job, bench().path("m.safetensors"), {{"fc.weight", normalTensor({9, 64}, 1)}});
        QVERIFY(isOffered());
        click("restoreRecipe");
        VERIFY_CONTAINS(text("recipeDoubt"), "another model: m.safetensors, with 512 parameters");
        willChooseFile(pathOf("r.json"));
        trigger("Save recipe");

        open(sampleModelFolder());
        willChooseFile(pathOf("r.json"));
        trigger("Open recipe");
        VERIFY_CONTAINS(text("recipeDoubt"), "with 576 parameters, where toy-llama has");
        QCOMPARE(document().recipe().steps.size(), 1);
        trigger("Undo");
        QCOMPARE(text("recipeDoubt"), "");
    }
};

REGISTER_TEST(RecoveryTest)
#include "test_recovery.moc"

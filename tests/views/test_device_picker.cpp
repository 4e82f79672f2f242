#include "driver.h"
#include "support/fake_gpu.h"

#include <QComboBox>
#include <QStandardItemModel>

using namespace ws;
using namespace ws::test;

class DevicePickerTest : public WindowTest {
    Q_OBJECT

    /// Opens the dialog for a quantized export, with this stand-in as the CUDA module.
    QComboBox& openPicker(const char* module) {
        qputenv("WEIGHTSCOPE_CUDA_MODULES", fakeFolder(module).c_str());
        open({{"fc.weight", normalTensor({64, 128}, 1)}});
        document().setRecipe({{{QuantizeStep{.type = "int8"}}}}, "Quantize");
        settle();
        model().showExport();
        QComboBox& picker = *find<QComboBox>("exportDevice");
        const bool isListed = QTest::qWaitFor([&] { return picker.count() == 4; }, patience);
        QTest::qVerify(isListed, "both GPUs are listed", "", __FILE__, __LINE__);
        return picker;
    }

    void runExport() {
        type("exportPath", pathOf("out.safetensors"));
        QTRY_VERIFY(find("startExport")->isEnabled());
        click("startExport");
        QTRY_VERIFY_WITH_TIMEOUT(text("exportSuccess").startsWith("Wrote"), patience);
    }

private Q_SLOTS:
    void initTestCase() {
        // Once it is loaded, it answers to the driver's name.
        qunsetenv("CUDA_VISIBLE_DEVICES");
        QCOMPARE(fakeDriver().gpus.size(), 2U);
    }

    void thePickedGpuComputesTheExport() {
        const FakeGpu gpu;
        gpu.failFrom(0);
        const QComboBox& picker = openPicker("faithful");
        // Listing starts no GPU, and so has met no failure.
        VERIFY_CONTAINS(picker.itemText(0), "where it is faster");
        VERIFY_CONTAINS(picker.itemText(2), "GPU 0: Fake Large");
        gpu.failFrom(INT64_MAX);
        pick("exportDevice", picker.itemText(3));
        runExport();
        VERIFY_CONTAINS(text("exportSuccess"), "computed on cuda:1.");
        QCOMPARE(text("exportWarning"), "");
    }

    void onlyTheGpuThatIsTooOldIsGreyed() {
        const QComboBox& picker = openPicker("demanding");
        const auto* items = qobject_cast<QStandardItemModel*>(picker.model());
        QVERIFY(items->item(2)->isEnabled() && !items->item(3)->isEnabled());
        VERIFY_CONTAINS(items->item(3)->toolTip(), "Fake Small is too old");
    }

    void aFallBackIsShownWithTheResult() {
        qputenv("WEIGHTSCOPE_GPU_START_SECONDS", "0");
        const QScopeGuard restore([] { qunsetenv("WEIGHTSCOPE_GPU_START_SECONDS"); });
        openPicker("failing");
        runExport();
        VERIFY_CONTAINS(text("exportSuccess"), "computed on cpu.");
        VERIFY_CONTAINS(text("exportWarning"), "out of memory");
    }
};

REGISTER_TEST(DevicePickerTest)
#include "test_device_picker.moc"

#include "support/fake_machine.h"
#include "views/driver.h"

#include "base/system.h"

#include <QClipboard>
#include <QGuiApplication>
#include <QLabel>
#include <QPointer>

using namespace ws;
using namespace ws::test;

class HardwarePageTest : public WindowTest {
    Q_OBJECT

    QStringList texts(const char* name) const {
        QStringList all;
        for (const QLabel* label : window().findChildren<QLabel*>(name)) {
            all.append(label->text());
        }
        return all;
    }

    /// Waits for the report that `action` asks for.
    void look(const std::function<void()>& action) const {
        const QPointer<QLabel> old = window().findChild<QLabel*>("backendName");
        action();
        QVERIFY(QTest::qWaitFor([&] { return old.isNull() && !texts("backendName").empty(); }, patience));
        settle();
    }

    void showPage() const {
        QVERIFY(FakeMachine::loadDriver());
        qputenv("WEIGHTSCOPE_CUDA_MODULES", fakeFolder("faithful").c_str());
        FakeMachine::useGpuMemory(0, 10);
        look([&] { press("Ctrl+H"); });
    }

    void lookAgain() const {
        look([&] { click("lookAgain"); });
    }

private Q_SLOTS:
    // First, since nothing is ever unloaded.
    void nothingIsLoadedBeforeThePageIsShown() {
        open({{"w", normalTensor({4, 4}, 1)}});
        QVERIFY(loadedLibraryPath("libcuda.so.1").empty() && loadedLibraryPath("libtorch_cpu.so").empty());
        QVERIFY(texts("backendName").empty());
    }

    void unlikeGpusAreJudgedApart() {
        const FakeMachine machine;
        machine.addCard("0000:03:00.0", "0x1002", "amdgpu");
        showPage();
        QCOMPARE(text("backendName"), "Fake Large");
        QCOMPARE(text("gpuState0"), "In use");
        QCOMPARE(text("gpuState1"), "Ready");
        QCOMPARE(texts("gpuFeature0"), QStringList({"✓ bf16", "✓ fp8", "✓ 8-bit cuBLASLt"}));
        QCOMPARE(texts("gpuFeature1"), QStringList({"no bf16", "no fp8", "✓ 8-bit cuBLASLt"}));
        QCOMPARE(texts("unusedName"), QStringList({"AMD GPU 1002:744c"}));
        click("copyReport");
        VERIFY_CONTAINS(QGuiApplication::clipboard()->text(), "Fake Small, capability 7.5");
    }

    void eachProblemIsShownWithItsFix_data() {
        QTest::addColumn<QByteArray>("variable");
        QTest::addColumn<QByteArray>("value");
        QTest::addColumn<QString>("cause");
        QTest::addColumn<QString>("fix");
        const auto row = [](const char* name, const char* variable, const char* value, const char* cause,
                            const char* fix) {
            QTest::newRow(name) << QByteArray(variable) << QByteArray(value) << QString(cause) << QString(fix);
        };
        row("no driver", "FAKE_CUDA_STATUS", "100", "has no driver", "modprobe");
        row("old driver", "FAKE_CUDA_VERSION", "11080", "too old", "update the NVIDIA driver");
        row("stub", "FAKE_CUDA_STATUS", "34", "stub", "LD_LIBRARY_PATH");
        row("mismatch", "FAKE_CUDA_STATUS", "803", "different versions", "restart");
        row("no module", "WEIGHTSCOPE_CUDA_MODULES", "/absent", "no CUDA module", "nvcc");
    }

    void eachProblemIsShownWithItsFix() {
        QFETCH(const QByteArray, variable);
        QFETCH(const QByteArray, value);
        QFETCH(const QString, cause);
        QFETCH(const QString, fix);
        const FakeMachine machine;
        machine.addCard("0000:17:00.0", "0x10de", "");
        showPage();
        QCOMPARE(text("backendState"), "GPU in use");
        qputenv(variable.constData(), value);
        lookAgain();
        QCOMPARE(text("backendName"), "CPU");
        QCOMPARE(text("backendState"), "GPU not used");
        VERIFY_CONTAINS(texts("problemCause").value(0), cause);
        VERIFY_CONTAINS(texts("problemFix").value(0), fix);
    }

    void hidingEveryGpuIsTheAnswerAndNoProblem() {
        const FakeMachine machine;
        qputenv("CUDA_VISIBLE_DEVICES", "");
        showPage();
        VERIFY_CONTAINS(text("backendReason"), "CUDA_VISIBLE_DEVICES is ''");
        QCOMPARE(texts("unusedName"), QStringList({"Fake Small", "Fake Large"}));
        QVERIFY(texts("problemCause").filter("GPU").empty());
    }

    void conflictingRuntimesAreShown() {
        const FakeMachine machine;
        for (const auto& [folder, file] :
             {std::pair{"old/", "libcudart.so.12.1.105"}, {"usr/lib64/", "libcudart.so.12.4.127"}}) {
            machine.write(std::string(folder) + file, "");
            fs::create_symlink(file, machine.path(folder) / "libcudart.so.12");
        }
        qputenv("LD_LIBRARY_PATH", machine.path("old").c_str());
        showPage();
        VERIFY_CONTAINS(texts("problemCause").value(0), "Two CUDA runtimes conflict: 12.1.105");
    }

    void freeMemoryIsLiveAndAnExportLeavesItsPeak() {
        const FakeMachine machine;
        showPage();
        QCOMPARE(text("gpuMemory0"), "75.2 GB free of 85.9 GB");
        QVERIFY(!find("gpuPeak0")->isVisible());
        FakeMachine::useGpuMemory(0, 40);
        QTRY_COMPARE_WITH_TIMEOUT(text("gpuMemory0"), "42.9 GB free of 85.9 GB", patience);

        open({{"w", normalTensor({4, 4}, 1)}});
        press("Ctrl+E");
        type("exportPath", pathOf("out.safetensors"));
        QTRY_VERIFY_WITH_TIMEOUT(find("startExport")->isEnabled(), patience);
        click("startExport");
        QTRY_VERIFY_WITH_TIMEOUT(text("exportSuccess").startsWith("Wrote"), patience);
        click("closeExport");
        FakeMachine::useGpuMemory(0, 10);
        window().showTab(MainWindow::hardwareTab);
        QTRY_COMPARE_WITH_TIMEOUT(text("gpuMemory0"), "75.2 GB free of 85.9 GB", patience);
        QCOMPARE(text("gpuPeak0"), "Peak of the last job: 42.9 GB in use");
    }

    void aPythonEnvironmentCanBeChosen() {
        const FakeMachine machine;
        const std::string site = "env/lib/python3.10/site-packages/";
        machine.write("env/pyvenv.cfg", "home = /usr/bin\n");
        machine.write(site + "torch/version.py", "__version__ = '<b>2.4.0'\ncuda = '12.1'\n");
        machine.write(site + "bitsandbytes/__init__.py", "__version__ = \"0.44.1\"\n");
        showPage();
        willChooseFile(QString::fromStdString(machine.path("env")));
        look([&] { click("choosePython"); });
        QVERIFY(texts("pythonValue").contains("<b>2.4.0, built for CUDA 12.1"));
        VERIFY_CONTAINS(texts("problemCause").value(0), "would load libbitsandbytes_cuda121.so, which it lacks");

        willChooseFile(QString::fromStdString(machine.path("env/lib")));
        click("choosePython");
        QTRY_VERIFY_WITH_TIMEOUT(text("hardwareError").contains("not a Python environment"), patience);
        lookAgain();
        QVERIFY(texts("pythonValue").contains("0.44.1") && text("hardwareError").isEmpty());
        look([&] { click("activePython"); });
        QVERIFY(!texts("pythonValue").contains("0.44.1"));
    }
};

REGISTER_TEST(HardwarePageTest)
#include "test_hardware_page.moc"

#include "support/fixtures.h"

#include "compute/backend.h"
#include "compute/loader.h"

using namespace ws;
using namespace ws::test;

namespace {

NvidiaDriver fakeDriver(const char* status = "0") {
    qputenv("FAKE_CUDA_STATUS", status);
    return detectNvidiaDriver(fakeFolder("driver") / "libcuda.so.1");
}

} // namespace

class LoaderTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void eachGpuIsJudged() {
        QCOMPARE(surveyDevices(fakeDriver(), findCudaModules(fakeFolder("faithful"))).device, "cuda:0");
        for (const char* flawed : {"wrong", "failing", "outdated", "absent"}) {
            QCOMPARE(surveyDevices(fakeDriver(), findCudaModules(fakeFolder(flawed))).device, "cpu");
        }
    }
};

QTEST_GUILESS_MAIN(LoaderTest)
#include "test_loader.moc"

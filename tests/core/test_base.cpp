#include "support/fixtures.h"

#include "base/job_lane.h"
#include "base/json.h"
#include "base/staging.h"
#include "base/text.h"

#include <future>

using namespace ws;
using namespace ws::test;
using namespace std::chrono_literals;

class BaseTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void jsonKeepsItsOrderAndTheLastOfARepeatedKey() {
        const std::string text =
            R"({"z": [1, {"b": -2.5, "a": [[], null]}, "x"], "a": {}, "z2": true, "a": {"k": 18446744073709551615}})";
        QCOMPARE(parseJsonObject<Json>(text, "p").dump(), Json::parse(text).dump());
    }

    void schedulerRunsEachItemOnce() {
        Scheduler scheduler(4);
        std::vector<int> runs(1000);
        scheduler.run(10, Priority::Background, [&](int64_t outer) {
            scheduler.run(100, Priority::Background,
                          [&](int64_t inner) { ++runs[static_cast<size_t>(outer * 100 + inner)]; });
        });
        QCOMPARE(runs, std::vector<int>(1000, 1));
    }

    void schedulerReportsTheFirstFailure() {
        Scheduler scheduler(4);
        for (int round = 0; round < 50; ++round) {
            const auto failFrom7 = [](int64_t item) {
                if (item >= 7) {
                    fail("item {}", item);
                }
            };
            QCOMPARE(errorOf([&] { scheduler.run(100, Priority::Background, failFrom7); }), "item 7");
        }
    }

    void interactiveWorkOvertakesAScan() {
        Scheduler scheduler(1);
        std::atomic<bool> scanning = false;
        std::atomic<bool> overtaken = false;
        std::atomic<int> scanned = 0;
        constexpr int scanItems = 20'000;
        std::jthread scan([&] {
            scheduler.run(scanItems, Priority::Background, [&](int64_t) {
                scanning = true;
                std::this_thread::sleep_for(overtaken ? 0ms : 1ms);
                ++scanned;
            });
        });
        QTRY_VERIFY(scanning);
        int scannedBefore = 0;
        scheduler.run(2, Priority::Interactive, [&](int64_t) { scannedBefore = scanned; });
        overtaken = true;
        QVERIFY(scannedBefore < scanItems);
    }

    void laneRunsOnlyTheNewestWaitingRequest() {
        Workspace workspace(1);
        std::promise<void> started;
        std::promise<void> release;
        std::promise<void> done;
        std::vector<int> ran;
        JobLane lane(workspace, Priority::Interactive);
        lane.submit(
            [&](Job&) {
                started.set_value();
                release.get_future().wait();
                ran.push_back(1);
            },
            JobLane::Running::Finish);
        started.get_future().wait();
        lane.submit([&](Job&) { ran.push_back(2); }, JobLane::Running::Finish);
        lane.submit(
            [&](Job&) {
                ran.push_back(3);
                done.set_value();
            },
            JobLane::Running::Finish);
        release.set_value();
        done.get_future().wait();
        QCOMPARE(ran, (std::vector{1, 3}));
    }

    void cacheDropsTheLeastRecentlyUsed() {
        struct Large {
            size_t heapBytes() const { return 1000; }
        };
        Cache cache(2600);
        cache.store(makeKey("a"), Large());
        cache.store(makeKey("b"), Large());
        QVERIFY(cache.find<Large>(makeKey("a")));
        cache.store(makeKey("c"), Large());
        QVERIFY(cache.find<Large>(makeKey("a")));
        QVERIFY(!cache.find<Large>(makeKey("b")));
        QVERIFY(cache.usedBytes() <= 2600);
    }

    void aFileThatChangesWhileOpenIsAnError() {
        const Bench bench;
        writeFile(bench.path("file"), "0123456789");
        const InputFile file(bench.path("file"));
        QCOMPARE(file.readString(2, 3), "234");
        VERIFY_FAILS(file.readString(8, 3), "past its end");
        fs::resize_file(bench.path("file"), 6);
        VERIFY_FAILS(file.readString(2, 3), "changed while it was open");
    }

    void stagingClearsLeftoversButNotLiveWork() {
        const Bench bench;
        writeFile(bench.path(".out.weightscope-0000abcd"), "left by a killed run");
        {
            const Staging first(bench.path("out"), Staging::Kind::File);
            const Staging second(bench.path("out"), Staging::Kind::Folder);
            QVERIFY(fs::exists(first.path()));
            QCOMPARE(namesIn(bench.path("")).size(), 2);
        }
        QCOMPARE(namesIn(bench.path("")), QStringList());
    }

    void anOutputThatAppearsMeanwhileIsNotReplaced() {
        const Bench bench;
        Staging staging(bench.path("out"), Staging::Kind::File);
        writeFile(bench.path("out"), "someone else's");
        VERIFY_FAILS(staging.commit(false), "already exists");
        QCOMPARE(readTextFile(bench.path("out")), "someone else's");
    }

    void jsonKeepsWhatPythonWrites() {
        const Json parsed =
            parseJsonObject<Json>("\xEF\xBB\xBF{\"z\": [-Infinity, NaN, -1],\r\n \"a\": \"NaN \\\" Infinity\"}", "x");
        QCOMPARE(jsonText(parsed),
                 "{\n  \"z\": [\n    -Infinity,\n    NaN,\n    -1\n  ],\n  \"a\": \"NaN \\\" Infinity\"\n}\n");
        VERIFY_FAILS(parseJsonObject<Json>("{\"a\":" + std::string(100'000, '['), "x"), "nests deeper");
        VERIFY_FAILS(parseJsonObject<Json>("{\"a\": }", "x"), "line 1");
    }

    void textIsSafeAndReadable() {
        QCOMPARE(printable("é\x1b[2J\n\xff\xc2\x9b"), R"(é\x1b[2J\x0a\xff\xc2\x9b)");
        QCOMPARE(formatCount(81912576), "81,912,576");
        QCOMPARE(formatBytes(999'960), "1.00 MB");
        QCOMPARE(formatPercent(1, 1'000'000), "<0.1%");
        QVERIFY(naturalLess("layers.2.b", "layers.10.a"));
        QVERIFY(naturalLess("a01", "a1") != naturalLess("a1", "a01"));
    }
};

REGISTER_TEST(BaseTest)
#include "test_base.moc"

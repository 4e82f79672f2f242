// usage: mutate TARGET ROUNDS SEED_FILE...
// Prints how many of the seeds opened as they are, and how many of their mutations did.

#include "targets.h"

#include "base/error.h"
#include "base/file.h"

#include <array>
#include <random>

namespace {

std::string mutated(std::string bytes, std::mt19937& random) {
    constexpr std::array telling{'\0', '\x01', '\x7f', '\x80', '\xff', '0', '9', '-'};
    for (auto changes = 1 + random() % 3; changes > 0 && !bytes.empty(); --changes) {
        // Headers come first, and are where the parsing is.
        const size_t at = random() % (random() % 2 == 0 ? bytes.size() : std::min<size_t>(bytes.size(), 1024));
        switch (random() % 8) {
        case 0:
            bytes.resize(at);
            break;
        case 1:
            bytes.insert(at, bytes.substr(random() % bytes.size(), random() % 16));
            break;
        case 2:
        case 3:
        case 4:
            bytes[at] = telling[random() % telling.size()];
            break;
        default:
            bytes[at] = static_cast<char>(static_cast<unsigned char>(bytes[at]) ^ 1U << random() % 8);
        }
    }
    return bytes;
}

} // namespace

int main(int count, char** words) {
    try {
        const std::vector<std::string> arguments(words + 1, words + count);
        std::mt19937 random(0); // The same mutations in every run.
        int whole = 0;
        int opened = 0;
        for (size_t seed = 2; seed < arguments.size(); ++seed) {
            const std::string bytes = ws::readTextFile(arguments[seed]);
            whole += ws::fuzz::tryInput(arguments[0], bytes) ? 1 : 0;
            for (int round = std::stoi(arguments[1]); round > 0; --round) {
                opened += ws::fuzz::tryInput(arguments[0], mutated(bytes, random)) ? 1 : 0;
            }
        }
        std::printf("%d %d\n", whole, opened);
        return 0;
    } catch (const std::exception& error) {
        std::fprintf(stderr, "Not an error that names its cause: %s\n", error.what());
        return 1;
    }
}

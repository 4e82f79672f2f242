#include "edit/prune/pruner.h"

#include "base/scratch.h"
#include "base/text.h"

#include <cmath>
#include <numeric>

namespace ws {
namespace {

/// Memory grows with the channels.
constexpr int64_t mostChannels = 1'000'000;

struct Channel {
    double size = 0; ///< Grows with the norm: the sum of the powers, or the largest magnitude
    double squares = 0;
    int64_t unmasked = 0;
};

struct Channels {
    std::vector<Channel> all;

    size_t heapBytes() const { return all.capacity() * sizeof(Channel); }
};

struct Axis {
    int64_t channels;
    int64_t run; ///< Consecutive entries in one channel

    Axis(const Shape& shape, size_t dimension) : channels(shape[dimension]), run(rowMajorStrides(shape)[dimension]) {}

    /// Calls `visit(channel, from, to)`, with positions that count from the start of the range.
    template <typename Visit>
    void forEachRun(Range range, const Visit& visit) const {
        int64_t channel = range.first / run % channels;
        for (int64_t from = 0, to = run - range.first % run; from < range.count; from = to, to += run) {
            visit(static_cast<size_t>(channel), from, std::min(to, range.count));
            channel = channel + 1 == channels ? 0 : channel + 1;
        }
    }
};

void addTo(Channel& total, const Channel& part, double norm) {
    total = {std::isinf(norm) ? std::max(total.size, part.size) : total.size + part.size, total.squares + part.squares,
             total.unmasked + part.unmasked};
}

void measureChunk(const Reader& reader, const ChannelRule& rule, Range range, std::vector<Channel>& channels) {
    const Scratch values(range.count * int64_t{sizeof(double)});
    const Scratch mask(range.count);
    readDoubles(reader, rule.tensor->dtype(), range, values.data<double>());
    readMask(reader, range, mask.data<uint8_t>());
    const double norm = rule.norm;
    Axis(rule.tensor->shape(), rule.dimension).forEachRun(range, [&](size_t channel, int64_t from, int64_t to) {
        Channel total = channels[channel];
        for (int64_t index = from; index < to; ++index) {
            const double value = values.data<double>()[index];
            const double magnitude = std::isnan(value) ? HUGE_VAL : std::abs(value);
            const double square = magnitude * magnitude;
            const double power = norm == 2                       ? square
                                 : norm == 1 || std::isinf(norm) ? magnitude
                                                                 : std::pow(magnitude, norm);
            addTo(total, {power, square, mask.data<uint8_t>()[index]}, norm);
        }
        channels[channel] = total;
    });
}

/// The tensor is summed in the same parts at any thread count.
Channels measureChannels(Job& job, const ChannelRule& rule) {
    const Tensor& tensor = *rule.tensor;
    const int64_t count = tensor.shape()[rule.dimension];
    if (count > mostChannels) {
        fail("'{}' has {} channels in that dimension, and at most {} can be ranked; choose another.", rule.name,
             formatCount(count), formatCount(mostChannels));
    }
    const Reader reader = tensor.prepare(job);
    const int64_t chunks = chunkCount(tensor.elements());
    const int64_t partCount = std::clamp<int64_t>(mostChannels / count, 1, std::min<int64_t>(chunks, 64));
    std::vector parts(static_cast<size_t>(partCount), std::vector<Channel>(static_cast<size_t>(count)));
    job.forEach(partCount, [&](int64_t part) {
        for (int64_t chunk = chunks * part / partCount; chunk < chunks * (part + 1) / partCount; ++chunk) {
            job.throwIfCancelled();
            measureChunk(reader, rule, chunkRange(tensor.elements(), chunk), parts[static_cast<size_t>(part)]);
        }
    });
    Channels channels{std::move(parts.front())};
    for (const std::vector<Channel>& part : std::span(parts).subspan(1)) {
        for (size_t channel = 0; channel < part.size(); ++channel) {
            addTo(channels.all[channel], part[channel], rule.norm);
        }
    }
    return channels;
}

struct Choice {
    std::vector<uint8_t> kept; ///< For each channel
    double entryShare = 0;     ///< What it takes of the unmasked entries
    double squareShare = 0;    ///< And of the sum of their squares

    size_t heapBytes() const { return kept.capacity(); }
};

Choice choose(Job& job, const ChannelRule& rule) {
    const auto measured = job.cache().get(makeKey("channels", rule.tensor->key(), rule.dimension, rule.norm),
                                          [&] { return measureChannels(job, rule); });
    const std::vector<Channel>& channels = measured->all;
    std::vector<size_t> order(channels.size());
    std::iota(order.begin(), order.end(), 0);
    std::erase_if(order, [&](size_t channel) { return channels[channel].unmasked == 0; });
    if (rule.salt) {
        std::ranges::sort(order, {},
                          [salt = *rule.salt](size_t channel) { return lotOf(salt, static_cast<int64_t>(channel)); });
    } else {
        std::ranges::stable_sort(order, {}, [&](size_t channel) { return channels[channel].size; });
    }
    const auto pruned = static_cast<size_t>(rule.amount.within(std::ssize(order), "'" + rule.name + "'", "channels"));
    if (!rule.salt && pruned > 0 && std::isinf(channels[order[pruned - 1]].size)) {
        fail("Pruning that much of '{}' would reach NaN or infinity; mend the tensor, or use a smaller amount.",
             rule.name);
    }
    Choice choice{std::vector<uint8_t>(channels.size())};
    Channel gone;
    Channel all;
    for (size_t rank = 0; rank < order.size(); ++rank) {
        choice.kept[order[rank]] = rank < pruned ? 0 : 1;
        addTo(all, channels[order[rank]], 1);
        addTo(gone, rank < pruned ? channels[order[rank]] : Channel(), 1);
    }
    choice.entryShare = static_cast<double>(gone.unmasked) / static_cast<double>(std::max<int64_t>(all.unmasked, 1));
    choice.squareShare = all.squares > 0 && std::isfinite(all.squares) ? gone.squares / all.squares : choice.entryShare;
    return choice;
}

/// One expert's matrix within a stack, with its mask.
TensorPtr expertOf(const TensorPtr& stack, int64_t expert) {
    const Shape shape(stack->shape().begin() + 1, stack->shape().end());
    const auto prepare = [stack, first = expert * elementCount(shape)](Job& job) {
        const Reader whole = sharedReader(stack->prepare(job));
        return Reader{[=](Range range, std::byte* out) { whole.values({first + range.first, range.count}, out); },
                      [=](Range range, uint8_t* out) { whole.mask({first + range.first, range.count}, out); }};
    };
    return makeTensor(stack->dtype(), shape, makeKey("expert", stack->key(), expert), prepare);
}

/// The experts' choices one after the other.
Choice chooseInEachExpert(Job& job, const ChannelRule& rule) {
    Choice all;
    for (int64_t expert = 0; expert < rule.experts; ++expert) {
        const Choice own =
            choose(job, {expertOf(rule.tensor, expert), rule.dimension - 1, rule.amount, rule.norm,
                         rule.salt ? std::optional(lotOf(*rule.salt, expert)) : std::nullopt, rule.name});
        all.kept.insert(all.kept.end(), own.kept.begin(), own.kept.end());
        all.entryShare += own.entryShare / static_cast<double>(rule.experts);
        all.squareShare += own.squareShare / static_cast<double>(rule.experts);
    }
    return all;
}

Key keyOf(const ChannelRule& rule) {
    return makeKey("channel choice", rule.tensor->key(), rule.dimension, rule.amount.key(), rule.norm,
                   rule.salt.has_value(), rule.salt.value_or(0), rule.experts);
}

class ChannelPruner final : public Pruner {
public:
    ChannelPruner(ChannelRule rule, bool isForVector)
        : Pruner(makeKey("channel", keyOf(rule), isForVector)), rule_(std::move(rule)), isForVector_(isForVector) {}

    Reader apply(Job& job, const Reader& source, DType dtype) const override {
        Axis axis(rule_.tensor->shape(), rule_.dimension);
        axis.run = isForVector_ ? 1 : axis.run;
        const int64_t perExpert = isForVector_ ? axis.channels : rule_.tensor->elements() / rule_.experts;
        return maskedReader(source, dtype, [axis, perExpert, chosen = choice(job)](Range range, uint8_t* kept) {
            for (int64_t at = range.first; at < range.end();) {
                const Range part{at, std::min(perExpert - at % perExpert, range.end() - at)};
                const uint8_t* channels = chosen->kept.data() + at / perExpert * axis.channels;
                uint8_t* out = kept + (at - range.first);
                axis.forEachRun(part, [&](size_t channel, int64_t from, int64_t to) {
                    std::fill(out + from, out + to, channels[channel]);
                });
                at = part.end();
            }
        });
    }

    void thin(Job& job, Magnitudes& magnitudes) const override {
        const auto chosen = choice(job);
        // What stays is a little larger than the average, which the sum of squares must show.
        const bool rescales = !isForVector_ && chosen->entryShare < 1 && chosen->squareShare < 1;
        const double scale = rescales ? std::sqrt((1 - chosen->squareShare) / (1 - chosen->entryShare)) : 1;
        for (Magnitudes::Bin& bin : magnitudes.bins) {
            bin = {bin.magnitude * scale, bin.count * (1 - chosen->entryShare)};
        }
    }

private:
    std::shared_ptr<const Choice> choice(Job& job) const {
        return job.cache().get(keyOf(rule_),
                               [&] { return rule_.experts > 1 ? chooseInEachExpert(job, rule_) : choose(job, rule_); });
    }

    ChannelRule rule_;
    bool isForVector_;
};

} // namespace

PrunerPtr channelPruner(const ChannelRule& rule, bool isForVector) {
    return std::make_shared<ChannelPruner>(rule, isForVector);
}

} // namespace ws

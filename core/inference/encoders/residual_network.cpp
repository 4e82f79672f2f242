// A residual network of convolutions. Its depths and widths are those of its tensors, so pruned ones run too.

#include "inference/encoders/encoder_source.h"

namespace ws {
namespace {

constexpr double batchNormEpsilon = 1e-5;

Array convolveAndNormalize(const Pass& pass, const NormedConvolution& step, const Array& input) {
    Session& session = pass.session;
    return pass.convolve(step.convolution, input)
        .call("batch_norm", {session.load(step.norm.weight), session.biasOf(step.norm), session.load(step.means),
                             session.load(step.variances), false, 0.0, batchNormEpsilon, false});
}

/// In the units of the convolution's output. A channel that its norm all but silences can make up for nothing.
Array beforeNorm(Session& session, const NormedConvolution& step, const Array& maps) {
    const Array gains =
        session.load(step.norm.weight) * (session.load(step.variances) + batchNormEpsilon).call("rsqrt");
    const Array least = gains.call("abs").call("median") * 0.3;
    return maps * (gains / (gains * gains + least * least + 1e-30)).reshape({-1, 1, 1});
}

void runResidualBlock(const ResidualBlock& block, Pass& pass) {
    Array residual = pass.states.values;
    if (const Shape side(2, block.shortcutPooling); block.shortcutPooling > 1) {
        residual = residual.call("avg_pool2d", {side, side, Shape{0, 0}, true, false});
    }
    residual = block.shortcut ? convolveAndNormalize(pass, *block.shortcut, residual) : residual;
    Array values = pass.states.values;
    for (const NormedConvolution& step : block.path) {
        const bool isLast = &step == &block.path.back();
        pass.residual = isLast && pass.observer != nullptr ? beforeNorm(pass.session, step, residual) : Array();
        values = convolveAndNormalize(pass, step, values);
        pass.residual = {};
        values = (isLast ? values.call("add_.Tensor", {residual}) : values).call("relu_");
    }
    pass.states.values = values;
    pass.session.releaseWeights();
}

class ResidualBuilder {
public:
    explicit ResidualBuilder(EncoderSource& source)
        : source_(source), named_(source.named), countsFrom_(asSize(&source.fact("counts_from")).value_or(0)) {}

    void build() {
        addStem();
        Json depths = Json::array();
        for (int64_t stage = 0; hasBlock(stage, 0); ++stage) {
            const bool shrinks = stage > 0 || source_.architecture.holds("shrinks_first_stage");
            int64_t depth = 0;
            for (; hasBlock(stage, depth); ++depth) {
                addBlock(prefixOf(stage, depth), depth == 0 && shrinks ? 2 : 1);
            }
            depths.push_back(depth);
        }
        const Json stated = source_.architecture.value("depths");
        if (depths.empty() || (!stated.is_null() && stated != depths)) {
            refuse("its stages have {} blocks, which its config does not call for", depths.dump());
        }
        source_.network.hidden = channels_;
        const auto average = [](const Pass&, const Array& maps) { return maps.call("mean.dim", {Shape{2, 3}}); };
        source_.finishWith({{average}, channels_});
        named_.requireAllTaken();
    }

private:
    /// The names of a convolution and its norm.
    using Names = std::array<std::string, 2>;

    Names namesOf(const Json& patterns, const std::string& prefix = "", int64_t index = 0) const {
        const auto name = [&](const Json& pattern) {
            return prefix + fmt::format(fmt::runtime(asText(&pattern)), index + countsFrom_);
        };
        return {name(patterns.front()), name(patterns.back())};
    }

    std::string prefixOf(int64_t stage, int64_t block) const {
        return fmt::format(fmt::runtime(asText(&source_.fact("block"))), stage + countsFrom_, block);
    }

    bool hasBlock(int64_t stage, int64_t block) const {
        return named_.has(namesOf(source_.fact("path"), prefixOf(stage, block))[0]);
    }

    /// `inputs` is 0 for the picture's channels.
    NormedConvolution take(const Names& names, int64_t inputs, int64_t stride) {
        const Module filters = named_.take(names[0], {0, 0, 0, 0}, NamedModules::Bias::Absent);
        const Shape& shape = filters.weight->shape();
        const int64_t groups = std::max<int64_t>(inputs / shape[1], 1);
        if ((inputs > 0 && groups * shape[1] != inputs) || shape[0] % groups != 0 || shape[2] != shape[3] ||
            shape[2] % 2 == 0 || (groups > 1 && shape[2] == 1)) {
            refuse("its {} is {}, which does not fit the {} before it", names[0], formatShape(shape),
                   countOf(inputs, "channel"));
        }
        return {{filters, stride, shape[2] / 2, groups},
                named_.take(names[1], {shape[0]}, NamedModules::Bias::Present),
                named_.takeParameter(names[1] + ".running_mean", {shape[0]}).weight,
                named_.takeParameter(names[1] + ".running_var", {shape[0]}).weight};
    }

    static int64_t outputsOf(const NormedConvolution& step) { return step.means->elements(); }

    void addStem() {
        const Json& stems = source_.fact("stems");
        const bool isLast = named_.has(namesOf(stems.back().front())[0]);
        std::vector<NormedConvolution> stem;
        for (const Json& patterns : isLast ? stems.back() : stems.front()) {
            stem.push_back(take(namesOf(patterns), channels_, stem.empty() ? 2 : 1));
            channels_ = outputsOf(stem.back());
        }
        // A small first kernel is the sign of the variants for small pictures, whose strides their shapes do not tell.
        if (constexpr int64_t usualPadding = 3; stem.size() == 1 && stem[0].convolution.padding != usualPadding) {
            refuse("its first convolution is not 7 by 7, and the strides of such a variant are not known");
        }
        source_.network.inputModules = named_.collect();
        source_.network.embed = [stem](Pass& pass) {
            Array& values = pass.states.values;
            for (const NormedConvolution& step : stem) {
                values = convolveAndNormalize(pass, step, values).call("relu_");
            }
            values = values.call("max_pool2d", {Shape{3, 3}, Shape{2, 2}, Shape{1, 1}});
        };
    }

    void addBlock(const std::string& prefix, int64_t stride) {
        const auto pathNames = [&](int64_t index) { return namesOf(source_.fact("path"), prefix, index); };
        const bool isBottleneck = named_.has(pathNames(2)[0]);
        const int64_t strided = isBottleneck && !source_.architecture.holds("strides_first_convolution") ? 1 : 0;
        ResidualBlock block;
        int64_t width = channels_;
        for (int64_t index = 0; index < (isBottleneck ? 3 : 2); ++index) {
            block.path.push_back(take(pathNames(index), width, index == strided ? stride : 1));
            width = outputsOf(block.path.back());
        }
        const Json& pooled = source_.fact("pooled_shortcut");
        if (const Names names = namesOf(source_.fact("shortcut"), prefix); named_.has(names[0])) {
            block.shortcut = take(names, channels_, stride);
        } else if (!pooled.is_null() && named_.has(namesOf(pooled, prefix)[0])) {
            block.shortcut = take(namesOf(pooled, prefix), channels_, 1);
            block.shortcutPooling = stride;
        }
        if (block.shortcut ? outputsOf(*block.shortcut) != width : channels_ != width || stride > 1) {
            refuse("the shortcut of its {} is missing, or does not fit the block", prefix.substr(0, prefix.size() - 1));
        }
        channels_ = width;
        source_.network.layers.push_back({named_.collect(), std::bind_front(runResidualBlock, block)});
        source_.network.blocks.push_back(std::move(block));
    }

    EncoderSource& source_;
    NamedModules& named_;
    int64_t countsFrom_;
    int64_t channels_ = 0;
};

} // namespace

void buildResidualNetwork(EncoderSource& source) {
    ResidualBuilder(source).build();
}

} // namespace ws

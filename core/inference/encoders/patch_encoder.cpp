// A vision transformer: a class token and a token for each square of the picture.

#include "inference/encoders/encoder_source.h"

namespace ws {

void buildPatchEncoder(EncoderSource& source) {
    using Bias = NamedModules::Bias;
    EncoderNetwork& network = source.network;
    NamedModules& named = source.named;
    const auto nameOf = [&](const char* key) { return asText(&source.fact(key)); };
    const int64_t hidden = network.hidden = positiveSize(source.architecture, "hidden");
    const Module squares = named.take(nameOf("patches"), {hidden, 0, 0, 0}, Bias::Present);
    const Module first = named.takeParameter(nameOf("class_token"), {1, 1, hidden});
    const Module positions = named.takeParameter(nameOf("positions"), {1, 0, hidden});
    const Shape& kernel = squares.weight->shape();
    if (kernel[2] != kernel[3]) {
        refuse("its patches are not square, which is not implemented");
    }
    const int64_t length = network.rowsPerPicture = positions.weight->shape()[1];
    network.inputModules = named.collect();
    network.embed = [patches = Convolution{squares, kernel[2]}, first, positions, length, hidden,
                     path = network.path](Pass& pass) {
        States& states = pass.states;
        const int64_t count = states.rows();
        const Array tokens = pass.convolve(patches, states.values).call("flatten.using_ints", {2}).transpose();
        if (tokens.size(1) + 1 != length) {
            failAt(path, "its preprocessor makes pictures of {} patches, and the model takes {}; use the model's own.",
                   tokens.size(1), length - 1);
        }
        const Array starts = pass.session.load(first.weight).call("expand", {Shape{count, 1, hidden}});
        states.values = (concatenate({starts, tokens}, 1) + pass.session.load(positions.weight)).reshape({-1, hidden});
        states.lengths.assign(static_cast<size_t>(count), length);
    };

    Norm norm = source.layerNorm();
    norm.module = named.take(nameOf("final_norm"), {hidden}, Bias::Present);
    Head head{{firstRows, [norm](const Pass& pass, const Array& rows) { return norm(pass.session, rows); }}, hidden};
    if (const Json& pooler = source.fact("pooler");
        !source.classifies && !pooler.empty() && named.has(asText(&pooler.front().front()))) {
        source.addLinearLayers(pooler, head);
    }
    source.finishWith(std::move(head));
    source.composeFromRows();
}

} // namespace ws

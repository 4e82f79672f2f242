#include "tensor/tensor_page.h"

#include "analysis/compare/difference.h"
#include "common/widgets.h"

namespace ws {
namespace {

QString subtitleOf(const Weight& weight, const Weight& opened) {
    std::vector<std::string> facts{formatShape(weight.values->shape()), weight.typeName(),
                                   std::string(roleName(weight.role)), nameOfPart(weight.part),
                                   formatBytes(weight.storedBytes())};
    std::erase(facts, "");
    if (weight.isQuantized() && weight.storedBytes() > 0) {
        facts.push_back(fmt::format("{:.3g} bits", bitsPerWeight(weight.storedBytes(), weight.values->elements())));
    } else if (weight.isNested()) {
        facts.push_back(
            fmt::format("nested: {} end to end", countOf(std::ssize(weight.encoding->components), "component")));
    } else if (weight.encoding) {
        facts.push_back(weight.encoding->type);
    }
    if (weight.packing && weight.conv1d) {
        facts.emplace_back("packed transposed");
    } else if (weight.values->shape() != opened.values->shape()) {
        facts.push_back("was " + formatShape(opened.values->shape()));
    }
    if (weight.translatedKey != Key() && weight.reference->key() != opened.values->key()) {
        facts.emplace_back("in the export's row order");
    }
    if (weight.isDropped) {
        facts.emplace_back("left out of the export");
    }
    if (!weight.tiedTo.empty()) {
        facts.push_back("tied to " + weight.tiedTo);
    }
    return shown(join(facts, "  ·  "));
}

std::optional<Unpadded> unpaddedPartOf(const Weight& weight, const ExportPlan* plan) {
    if (plan != nullptr) {
        for (const auto& [index, part] : plan->edited.unpadded) {
            if (plan->edited.model.weights[index].id == weight.id) {
                return part;
            }
        }
    }
    return std::nullopt;
}

} // namespace

TensorView::Subject subjectOf(const ModelPtr& edited, size_t index, const Weight& opened) {
    const Weight& weight = edited->weights[index];
    TensorView::Subject subject{shown(weight.name), subtitleOf(weight, opened), weight.values};
    subject.isConvolution = weight.role == Role::Convolution;
    if (opened.isNested()) {
        subject.components = {opened.encoding->components, !weight.isNested()};
    }
    if (isEdited(weight, opened)) {
        // The reference has the edited layout, so that switching sides keeps the zoom and the cursor. It excludes the
        // padding.
        subject.before = weight.reference->elements() == opened.values->elements() && !opened.isNested()
                             ? weight.reference
                             : opened.values;
        subject.difference = differenceTensor(weight.reference, weight.values);
        subject.rmse = [edited, index](Job& job) { return previewWeight(job, *edited, index).rmse(); };
        subject.levels = [edited, index](Job& job) { return typicalLevels(job, edited->weights[index]); };
    }
    return subject;
}

TensorPage::TensorPage(Document& document) : TensorView(document.workspace(), Side::After), document_(document) {
    connect(&document, &Document::planChanged, this, [this] { describeWeight(false); });
    connect(&document, &Document::listingChanged, this, [this] {
        index_.reset();
        setSubject({}, true);
    });
}

void TensorPage::showWeight(size_t index) {
    if (std::exchange(index_, index) != index) {
        describeWeight(true);
    }
}

void TensorPage::goToOpenedEntry(const Shape& index) {
    if (!index_) {
        return;
    }
    const Weight& opened = document_.listed()->model->weights[*index_];
    const Weight& weight = document_.edited()->weights[*index_];
    if (!isEdited(weight, opened) || weight.reference->key() == opened.values->key()) {
        goTo(index);
    }
}

void TensorPage::describeWeight(bool isAnotherTensor) {
    if (!index_) {
        return;
    }
    const ModelPtr model = document_.edited();
    Subject subject = subjectOf(model, *index_, document_.listed()->model->weights[*index_]);
    if (subject.before) {
        subject.unpadded = unpaddedPartOf(model->weights[*index_], document_.plan().get());
    }
    subject.runsModel = document_.recipe().calibrates();
    setSubject(std::move(subject), isAnotherTensor);
}

} // namespace ws

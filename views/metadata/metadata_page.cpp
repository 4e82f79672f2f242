#include "metadata/metadata_page.h"

#include "common/splitter.h"
#include "common/table.h"
#include "common/theme.h"
#include "common/widgets.h"

#include <QLineEdit>
#include <QListWidget>
#include <QPlainTextEdit>

namespace ws {
namespace {

QString withLinesKept(const std::string& text) {
    constexpr size_t longest = 50'000;
    QStringList lines;
    for (const std::string& line : split(std::string_view(text).substr(0, longest), '\n')) {
        lines.append(shown(line));
    }
    return lines.join('\n') + (text.size() > longest ? "…" : "");
}

} // namespace

MetadataPage::MetadataPage(Document& document)
    : document_(document), reader_(document.workspace(), Priority::Interactive),
      searcher_(document.workspace(), Priority::Interactive), sources_(new QListWidget),
      search_(makeSearchBox("metadataSearch", "Search the metadata", {})), count_(makeLabel({}, "muted")),
      problem_(new Banner("error", "metadataProblem")), table_(new Table("metadata", "Keys and values")),
      value_(new QPlainTextEdit) {
    sources_->setObjectName("metadataSources");
    sources_->setAccessibleName("Sources of metadata");
    sources_->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    count_->setObjectName("metadataCount");
    value_->setObjectName("metadataValue");
    value_->setAccessibleName("The whole value");
    value_->setReadOnly(true);
    value_->setTabChangesFocus(true);
    value_->setProperty("kind", "card");
    value_->setMaximumHeight(170);
    QFrame* left = makeFrame("panel");
    left->setLayout(makeColumn({sources_}, 0, {8, 10, 8, 0}));
    auto* right = new QWidget;
    QVBoxLayout* column = makeColumn({makeRow({search_, count_}, 12), problem_, table_, value_}, 6, {18, 10, 18, 6});
    column->setStretchFactor(table_, 1);
    right->setLayout(column);
    setLayout(makeColumn({new Splitter(Qt::Horizontal, "metadataColumns", {{left, 230, false}, {right, 1000}})}));

    connect(sources_, &QListWidget::currentRowChanged, this, &MetadataPage::list);
    connect(search_, &QLineEdit::textChanged, this, &MetadataPage::list);
    connect(&reader_, &Worker::failed, problem_, &Banner::setMessage);
    connect(&searcher_, &Worker::failed, problem_, &Banner::setMessage);
    connect(table_, &Table::itemChosen, this, [this](size_t item) {
        constexpr size_t fitsRow = 60;
        const auto chosen = section();
        const std::string& text = chosen ? chosen->entries[item].value : std::string();
        value_->setPlainText(withLinesKept(text));
        value_->setVisible(text.size() > fitsRow || contains(text, "\n"));
    });
    connect(table_, &Table::activated, this, [this] {
        if (const std::optional<size_t> item = table_->currentItem(); item && !section()) {
            openToken(vocabulary_->tokens[*item].id);
        }
    });
    connect(&document, &Document::listingChanged, this, [this] {
        if (isVisible()) {
            read();
        }
    });
}

void MetadataPage::showEvent(QShowEvent* /*event*/) {
    read();
}

void MetadataPage::focusSearch() {
    search_->setFocus();
    search_->selectAll();
}

void MetadataPage::read() {
    if (std::exchange(shownFor_, document_.opened()) == shownFor_) {
        return;
    }
    sources_->clear();
    vocabulary_ = nullptr;
    list();
    reader_.run([model = shownFor_->model](
                    Job& job) { return std::make_shared<const std::vector<MetadataSection>>(metadataOf(job, *model)); },
                [this](const auto& sections) {
                    sections_ = sections;
                    for (const MetadataSection& each : *sections) {
                        sources_->addItem(shown(each.title));
                    }
                    if (hasVocabulary(shownFor_->model->container)) {
                        sources_->addItem("Vocabulary");
                    }
                    sources_->setCurrentRow(0);
                    if (sources_->count() == 0) {
                        count_->setText("This checkpoint holds nothing but tensors.");
                    }
                });
}

std::shared_ptr<const MetadataSection> MetadataPage::section() const {
    const int row = sources_->currentRow();
    if (row < 0 || row >= std::ssize(*sections_)) {
        return nullptr;
    }
    return {sections_, &(*sections_)[static_cast<size_t>(row)]};
}

void MetadataPage::list() {
    const auto chosen = section();
    value_->hide();
    problem_->setMessage(chosen ? shown(chosen->problem) : QString());
    search_->setPlaceholderText(chosen ? "Search keys and values" : "Search tokens by text or id");
    search_->setVisible(sources_->currentRow() >= 0);
    table_->setStatusTip(chosen ? "" : "Double-click a token to see its row of the embedding.");
    if (chosen || sender() != search_) {
        searcher_.abandon();
        table_->setItems({}, {});
        count_->clear();
    }
    if (!chosen) {
        return sources_->currentRow() >= 0 ? listTokens() : void();
    }
    const std::string wanted = lowerCase(search_->text().toStdString());
    std::vector<size_t> items;
    for (size_t item = 0; item < chosen->entries.size(); ++item) {
        if (contains(lowerCase(chosen->entries[item].key), wanted) ||
            contains(lowerCase(chosen->entries[item].value), wanted)) {
            items.push_back(item);
        }
    }
    count_->setText(shown(countOf(std::ssize(items), "key")));
    table_->setItems({{"Key",
                       380,
                       [chosen](size_t item) { return chosen->entries[item].key; },
                       {},
                       {},
                       [](size_t) { return theme::colours().muted; }},
                      {"Value", 0, [chosen](size_t item) { return chosen->entries[item].value; }}},
                     std::move(items));
}

void MetadataPage::listTokens() {
    searcher_.run(
        [known = vocabulary_, model = shownFor_->model, query = search_->text().toStdString()](Job& job) {
            const auto vocabulary =
                known ? known : std::make_shared<const Vocabulary>(readVocabulary(job, model->container));
            return std::pair(vocabulary, searchVocabulary(*vocabulary, query));
        },
        [this](const auto& found) {
            vocabulary_ = found.first;
            const auto at = [tokens = vocabulary_](size_t item) -> const Token& { return tokens->tokens[item]; };
            count_->setText(
                shown(fmt::format("{} in {}", countOf(std::ssize(found.second), "token"), vocabulary_->source)));
            table_->setItems({{"Id", 80, [at](size_t item) { return std::to_string(at(item).id); },
                               [at](size_t item) { return std::optional(static_cast<double>(at(item).id)); }},
                              {"As stored", 0, [at](size_t item) { return at(item).piece; }},
                              {"Reads as", 0, [at](size_t item) { return "“" + at(item).text + "”"; }},
                              {"Kind",
                               110,
                               [at](size_t item) { return std::string(at(item).kind); },
                               {},
                               {},
                               [](size_t) { return theme::colours().muted; }}},
                             found.second);
        },
        Worker::Running::Finish);
}

void MetadataPage::openToken(int64_t id) {
    const std::vector<Weight>& weights = document_.counted()->model->weights;
    const auto embedding = std::ranges::find_if(weights, [&](const Weight& weight) {
        const Shape& shape = weight.values->shape();
        return weight.role == Role::Embedding && isTokenEmbeddingName(weight.name) && shape.size() == 2 &&
               id < shape[0];
    });
    if (embedding != weights.end()) {
        Q_EMIT placeChosen(static_cast<size_t>(embedding - weights.begin()), {id, 0});
    }
}

} // namespace ws

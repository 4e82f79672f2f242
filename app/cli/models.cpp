#include "command.h"
#include "output.h"

#include "base/text.h"
#include "formats/stores/stores.h"

namespace ws::cli {
namespace {

void listModels(Job& /*job*/, const Arguments& arguments) {
    Table table("ll", {"Name", "Store"});
    Json models = Json::array();
    for (const LocalModel& model : listLocalModels()) {
        table.addRow({printable(model.name), std::string(model.store)});
        models.push_back({{"name", asUtf8(model.name)}, {"store", model.store}, {"path", asUtf8(model.path.string())}});
    }
    if (arguments.has("--json")) {
        printJson({{"models", models}});
    } else {
        print(models.empty() ? "No models are downloaded.\n" : table.text());
    }
}

} // namespace

Command modelsCommand() {
    return {"models",
            "List the models that Hugging Face's libraries, Ollama and LM Studio have downloaded",
            "models",
            {jsonOption},
            listModels};
}

} // namespace ws::cli

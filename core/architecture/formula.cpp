#include "architecture/formula.h"

#include "architecture/refusal.h"
#include "base/text.h"

namespace ws {
namespace {

/// Evaluates as it parses. A branch that is not taken is parsed with `isSkipping_` set, and looks nothing up.
class FormulaEvaluator {
public:
    FormulaEvaluator(std::string_view formula, const FormulaNames& names)
        : formula_(formula), rest_(formula), names_(names) {}

    Json evaluate() {
        Operand result = conditional();
        if (!rest_.empty()) {
            failAsMalformed();
        }
        return std::move(result.value);
    }

private:
    struct Operand {
        Json value{};
        std::string_view name{}; ///< For messages

        int64_t number() const { return wholeNumberOf(value, name); }
    };

    [[noreturn]] void failAsMalformed() const {
        throw std::logic_error(fmt::format("The formula \"{}\" is malformed at \"{}\".", formula_, rest_));
    }

    bool take(std::string_view token) {
        rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size()));
        const bool isNext = rest_.starts_with(token);
        rest_.remove_prefix(isNext ? token.size() : 0);
        return isNext;
    }

    void expect(std::string_view token) {
        if (!take(token)) {
            failAsMalformed();
        }
    }

    Operand evaluatedIf(bool isNeeded, Operand (FormulaEvaluator::*parse)()) {
        const bool wasSkipping = std::exchange(isSkipping_, isSkipping_ || !isNeeded);
        Operand result = (this->*parse)();
        isSkipping_ = wasSkipping;
        return result;
    }

    Operand conditional() {
        Operand condition = either();
        if (!take("?")) {
            return condition;
        }
        const bool holds = isTruthy(condition.value);
        Operand ifTrue = evaluatedIf(holds, &FormulaEvaluator::conditional);
        expect(":");
        Operand ifFalse = evaluatedIf(!holds, &FormulaEvaluator::conditional);
        return std::move(holds ? ifTrue : ifFalse);
    }

    Operand either() {
        Operand left = both();
        if (!take("||")) {
            return left;
        }
        Operand right = evaluatedIf(!isTruthy(left.value), &FormulaEvaluator::either);
        return std::move(isTruthy(left.value) ? left : right);
    }

    Operand both() {
        Operand left = comparison();
        if (!take("&&")) {
            return left;
        }
        Operand right = evaluatedIf(isTruthy(left.value), &FormulaEvaluator::both);
        return std::move(isTruthy(left.value) ? right : left);
    }

    Operand comparison() {
        Operand left = sum();
        if (take("==")) {
            return {left.value == sum().value};
        }
        if (take("!=")) {
            return {left.value != sum().value};
        }
        if (take(">=")) {
            return {left.number() >= sum().number()};
        }
        if (take("<")) {
            return {left.number() < sum().number()};
        }
        if (take("in ")) {
            const Json list = sum().value;
            return {std::find(list.begin(), list.end(), left.value) != list.end()};
        }
        return left;
    }

    /// No size of a model comes near this, so no sum or product of two overflows.
    static Operand bounded(int64_t value, std::string_view name) {
        if (std::abs(value) > INT32_MAX) {
            refuse("the sizes in its config are too large");
        }
        return {value, name};
    }

    Operand sum() {
        Operand left = product();
        for (bool adds = take("+"); adds || take("-"); adds = take("+")) {
            left = bounded(left.number() + (adds ? 1 : -1) * product().number(), left.name);
        }
        return left;
    }

    Operand product() {
        Operand left = primary();
        while (true) {
            if (take("*")) {
                left = bounded(left.number() * primary().number(), left.name);
            } else if (const bool divides = take("/"); divides || take("%")) {
                const int64_t divisor = primary().number();
                left.value = divisor == 0 ? 0 : divides ? left.number() / divisor : left.number() % divisor;
            } else {
                return left;
            }
        }
    }

    Operand element(const Operand& list) {
        const int64_t index = conditional().number();
        expect("]");
        if (!isSkipping_ && (!list.value.is_array() || index >= std::ssize(list.value))) {
            refuse("its config's {} does not cover every layer", list.name);
        }
        return {isSkipping_ ? Json() : list.value[static_cast<size_t>(index)], list.name};
    }

    Operand primary() {
        if (take("!")) {
            return {!isTruthy(primary().value)};
        }
        if (take("(")) {
            Operand inner = conditional();
            expect(")");
            return inner;
        }
        const bool isText = take("'");
        const std::string_view word = rest_.substr(0, rest_.find_first_of(isText ? "'" : " ()[]*/%+-"));
        if (word.empty()) {
            failAsMalformed();
        }
        rest_.remove_prefix(word.size() + (isText ? 1 : 0));
        if (isText) {
            return {word};
        }
        if (const std::optional<int64_t> number = parseSize(word)) {
            return {*number};
        }
        Operand named{isSkipping_ ? Json() : names_(word), word.substr(word.starts_with('$') ? 1 : 0)};
        return take("[") ? element(named) : std::move(named);
    }

    std::string_view formula_;
    std::string_view rest_;
    const FormulaNames& names_;
    bool isSkipping_ = false;
};

} // namespace

Json evaluateFormula(std::string_view formula, const FormulaNames& names) {
    return FormulaEvaluator(formula, names).evaluate();
}

bool isTruthy(const Json& value) {
    return !value.empty() && value != false && value != 0 &&
           !(value.is_string() && value.get_ref<const std::string&>().empty());
}

int64_t wholeNumberOf(const Json& value, std::string_view name) {
    if (value.is_null() || value.is_boolean()) {
        return isTruthy(value) ? 1 : 0;
    }
    if (!value.is_number_integer() || std::abs(value.get<double>()) > INT32_MAX) {
        refuse("its config has no usable size as {}", name);
    }
    return value.get<int64_t>();
}

} // namespace ws

// Virtual calls, streams, regular expressions, and exceptions through all of them.
#include <functional>
#include <iostream>
#include <map>
#include <memory>
#include <regex>
#include <sstream>

struct Node {
    virtual ~Node() = default;
    virtual double value() const = 0;
};
struct Number : Node {
    double number;
    explicit Number(const std::string &text) : number(std::stod(text)) {}
    double value() const override { return number; }
};
struct Operation : Node {
    std::function<double(double, double)> apply;
    std::unique_ptr<Node> left, right;
    double value() const override { return apply(left->value(), right->value()); }
};

static std::unique_ptr<Node> parse(std::istream &words) {
    static const std::map<std::string, std::function<double(double, double)>> operations = {
        {"+", std::plus<>()},
        {"*", std::multiplies<>()},
        {"/", [](double a, double b) { return b == 0 ? throw std::domain_error("division by 0") : a / b; }},
    };
    std::string word;
    if (!(words >> word)) throw std::runtime_error("too short");
    if (std::regex_match(word, std::regex("[[:alnum:].]+|-\\d+"))) return std::make_unique<Number>(word);
    auto node = std::make_unique<Operation>();
    node->apply = operations.at(word);
    node->left = parse(words);
    node->right = parse(words);
    return node;
}

int main() {
    std::map<std::string, int> outcomes;
    for (int round = 0; round < 20; round++) {
        for (auto text : {"+ 1 * 2.5 -3", "/ 1 + 1 -1", "+ 1", "* 2 x", "% 1 2"}) {
            try {
                std::istringstream words(text);
                outcomes[std::to_string(parse(words)->value())]++;
                std::regex unbalanced("(a|b");
            } catch (const std::exception &error) {
                outcomes[error.what()]++;
            }
        }
    }
    for (auto &[outcome, count] : outcomes) std::cout << count << ' ' << outcome << '\n';
}

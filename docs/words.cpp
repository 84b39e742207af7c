#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

std::vector<std::string> make_words(int count) {
    std::vector<std::string> words;
    for (unsigned seed = 1; count--; seed = seed * 1103515245 + 12345)
        words.push_back("customer-number-" + std::to_string(seed % 4001));
    return words;
}

std::vector<std::string> distinct(const std::vector<std::string> &words) {
    std::vector<std::string> seen;
    for (const std::string &word : words)
        if (std::find(seen.begin(), seen.end(), word) == seen.end())
            seen.push_back(word);
    return seen;
}

int main() { std::printf("%zu\n", distinct(make_words(300000)).size()); }

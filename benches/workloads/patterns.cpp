// Slow to compile.
#include <map>
#include <regex>
#include <string>

std::map<std::string, int> count_matches(const std::string &text, const char *pattern) {
    std::map<std::string, int> counts;
    std::regex wanted(pattern);
    for (std::sregex_iterator match(text.begin(), text.end(), wanted), end; match != end; ++match)
        counts[match->str()]++;
    return counts;
}

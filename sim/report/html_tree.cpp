#include "sim/report/html_tree.hpp"

#include <fmt/core.h>

#include <map>
#include <string_view>

#include "sim/report/markup.hpp"

namespace shardsim {
namespace {

/// A smaller tree is unfolded whole. Deeper names keep their dots.
constexpr size_t kUnfoldedNodes = 80;
constexpr int kMostLevels = 32;

class Tree {
 public:
  explicit Tree(const ModuleTree& given) {
    for (const auto& [name, layout] : given.layouts) nodes_[path_to(name).back()].layout = layout;
    int place = 0;
    for (const std::string& name : given.spoiled) mark(name).spoiled_as = ++place;
    if (!given.culprit.empty()) mark(given.culprit).is_culprit = true;
  }

  std::string html() const { return children_of(nodes_[0]); }

 private:
  struct Branch {
    std::string label = {};
    std::string layout = {};
    std::vector<size_t> children = {};
    /// From 1, in the order in which they went wrong.
    int spoiled_as = 0;
    bool is_culprit = false;
    bool holds_error = false;
  };

  std::vector<size_t> path_to(std::string_view name) {
    std::vector<size_t> path = {0};
    for (bool is_last = false; !is_last;) {
      const size_t dot = std::ssize(path) < kMostLevels ? name.find('.') : std::string_view::npos;
      const std::string label(name.substr(0, dot));
      const auto [found, is_new] = positions_.try_emplace({path.back(), label}, nodes_.size());
      if (is_new) {
        nodes_[path.back()].children.push_back(nodes_.size());
        nodes_.push_back({label});
      }
      path.push_back(found->second);
      is_last = dot == std::string_view::npos;
      name.remove_prefix(is_last ? 0 : dot + 1);
    }
    return path;
  }

  Branch& mark(std::string_view name) {
    const std::vector<size_t> path = path_to(name);
    for (const size_t node : path) nodes_[node].holds_error = true;
    return nodes_[path.back()];
  }

  static std::string line_of(const Branch& node) {
    std::string html = fmt::format("<code>{}</code>", escape_markup(node.label));
    if (!node.layout.empty()) {
      const char* color = node.layout.find('S') == std::string::npos ? "c7" : "c0";
      html += fmt::format(" <span class={}>{}</span>", color, escape_markup(node.layout));
    }
    if (node.is_culprit) return html + " <span class=wrong>the error enters here</span>";
    return node.spoiled_as > 0 ? html + fmt::format(" <span class=failing>spoiled ({})</span>", node.spoiled_as) : html;
  }

  std::string children_of(const Branch& parent) const {
    std::string html = "<ul>";
    for (const size_t position : parent.children) {
      const Branch& node = nodes_[position];
      const bool is_open = node.holds_error || nodes_.size() <= kUnfoldedNodes;
      html += node.children.empty() ? fmt::format("<li>{}\n", line_of(node))
                                    : fmt::format("<li><details{}><summary>{}</summary>{}</details>\n",
                                                  is_open ? " open" : "", line_of(node), children_of(node));
    }
    return html + "</ul>";
  }

  std::vector<Branch> nodes_ = std::vector<Branch>(1);
  std::map<std::pair<size_t, std::string>, size_t> positions_;
};

}  // namespace

std::string module_tree_figure(const ModuleTree& tree) {
  if (tree.layouts.empty() && tree.culprit.empty() && tree.spoiled.empty()) return "";
  return fmt::format("<h3>Modules and layouts</h3><div class=tree>{}</div>\n", Tree(tree).html());
}

}  // namespace shardsim

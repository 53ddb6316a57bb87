#include "policy/profile/check.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "policy/profile/platform.h"

namespace cordon {
namespace {

using Kind = Node::Kind;
using Type = Shape::Type;

const Key* find_key(const Shape& shape, std::string_view name) {
  const auto found = std::ranges::find(shape.keys, name, &Key::name);
  return found == shape.keys.end() ? nullptr : &*found;
}

bool fits(const Node& node, const Shape& shape) {
  switch (shape.type) {
    case Type::anything:
      return true;
    case Type::boolean:
      return node.kind == Kind::boolean;
    case Type::integer:
      return node.kind == Kind::number;
    case Type::text:
    case Type::word:
      return node.kind == Kind::text;
    case Type::word_or_number:
      return node.kind == Kind::text || node.kind == Kind::number;
    case Type::list:
      return node.kind == Kind::list;
    case Type::one_of:
      return std::ranges::any_of(shape.inner, [&](const Shape* option) { return fits(node, *option); });
    default:
      return node.kind == Kind::object;
  }
}

std::string expectation(const Shape& shape) {
  if (!shape.choices.empty()) return "one of: " + join(split(shape.choices, ' '), ", ");
  switch (shape.type) {
    case Type::boolean:
      return "true or false, without quotes";
    case Type::integer:
      if (shape.most == UINT64_MAX) return "a whole number, without quotes";
      return fmt::format("a whole number from {} to {}, without quotes", shape.least, shape.most);
    case Type::text:
    case Type::word:
      return "a string";
    case Type::word_or_number:
      return "a string or a number";
    case Type::list:
      return shape.least == 0 ? "a list, in [ ]" : fmt::format("a list of {} values", shape.least);
    case Type::one_of:
      return expectation(*shape.inner[0]) + ", or " + expectation(*shape.inner[1]);
    default:
      return "an object, in { }";
  }
}

std::string shown(const Node& node) {
  constexpr std::size_t kLongest = 60;
  if (node.kind == Kind::text) return '"' + node.text.substr(0, kLongest) + '"';
  if (node.kind == Kind::list) return "a list";
  if (node.kind == Kind::object) return "an object";
  return node ? node.text : "null";
}

const Shape& best_option(const Node& node, const Shape& shape) {
  const auto score = [&](const Shape* option) -> std::ptrdiff_t {
    if (!fits(node, *option)) return -1;
    return std::ranges::count_if(node.items, [&](const Node& item) { return find_key(*option, item.key) != nullptr; });
  };
  return **std::ranges::max_element(shape.inner, {}, score);
}

// A key that is present but switched off or empty.
bool asks_nothing(const Node& node) {
  if (node.kind == Kind::object) return std::ranges::all_of(node.items, asks_nothing);
  return node.items.empty() && (node.text.empty() || (node.kind == Kind::boolean && !node.is_true()));
}

// Where else `name` would be a key, for one that is in the wrong object.
std::optional<std::string> home_of(std::string_view name, const Shape& root) {
  if (find_key(root, name) != nullptr) return "at the top level";
  for (const Key& section : root.keys) {
    if (find_key(*section.shape, name) != nullptr) return fmt::format("inside \"{}\"", section.name);
  }
  return std::nullopt;
}

// `node` as the only member of nested objects, by a dotted path.
Node wrapped(Node node, std::string_view path) {
  const Strings names = split(path, '.');
  for (auto name = names.rbegin(); name != names.rend(); ++name) {
    Node outer{.kind = Kind::object, .line = node.line, .source = node.source};
    node.key = *name;
    outer.items.push_back(std::move(node));
    node = std::move(outer);
  }
  return node;
}

class Checker {
 public:
  explicit Checker(const Shape& root) : root_(root) {}

  Strings ignored;

  // False if the value is to be dropped.
  bool check(Node& node, const Shape& shape) {
    if (!fits(node, shape)) throw mismatch(node, shape);
    switch (shape.type) {
      case Type::one_of:
        return check(node, best_option(node, shape));
      case Type::conditional:
        return check_conditional(node, shape);
      case Type::integer:
        check_integer(node, shape);
        break;
      case Type::word:
      case Type::word_or_number:
        check_word(node, shape);
        break;
      case Type::list:
      case Type::map:
        check_items(node, shape);
        break;
      case Type::object:
        &shape == &root_ ? check_root(node) : check_object(node, shape);
        break;
      default:
        break;
    }
    return true;
  }

 private:
  std::string where() const { return path_.empty() ? "the file" : join(path_, "."); }

  Error mismatch(const Node& node, const Shape& shape) const {
    const auto near = nearest(to_lower(node.text), split(shape.choices, ' '));
    return node.error(fmt::format("{} cannot be {}", where(), shown(node)),
                      near ? fmt::format("did you mean \"{}\"?", *near) : "write " + expectation(shape));
  }

  Error unknown_key(const Node& member, const Shape& shape) const {
    Strings names;
    for (const Key& key : shape.keys) {
      if (key.support == Support::implemented || key.support == Support::required) names.emplace_back(key.name);
    }
    Strings spellings;
    for (const Key& key : shape.keys) spellings.emplace_back(key.name);
    std::string remedy = "the keys here are: " + join(names, ", ");
    if (const auto near = nearest(to_lower(member.key), spellings)) {
      remedy = fmt::format("did you mean \"{}\"?", *near);
    } else if (const auto home = home_of(member.key, root_)) {
      remedy = "it belongs " + *home;
    } else if (member.source->is_config && home_of(member.key, profile_shape())) {
      remedy = "it belongs in a profile; profiles/default.json beside this file applies to every run";
    }
    return member.error(fmt::format("unknown key \"{}\"", where()), remedy, "unknown-key");
  }

  void check_integer(const Node& node, const Shape& shape) const {
    const auto value = parse_unsigned(node.text);
    if (!value || *value < shape.least || *value > shape.most) throw mismatch(node, shape);
  }

  void check_word(Node& node, const Shape& shape) const {
    if (node.text.empty()) throw node.error(where() + " cannot be an empty string", "give a value, or remove it");
    if (shape.choices.empty()) return;
    const auto same = [](char a, char b) { return (a == '-' ? '_' : a) == (b == '-' ? '_' : b); };
    for (const std::string& choice : split(shape.choices, ' ')) {
      if (!std::ranges::equal(choice, to_lower(node.text), same)) continue;
      node.text = choice;
      return;
    }
    throw mismatch(node, shape);
  }

  template <typename Keep>
  static void filter(Node& node, const Keep& keep) {
    std::size_t kept = 0;
    for (Node& item : node.items) {
      if (!keep(item)) continue;
      if (&item != &node.items[kept]) node.items[kept] = std::move(item);
      ++kept;
    }
    node.items.resize(kept);
  }

  void check_items(Node& node, const Shape& shape) {
    const bool named = shape.type == Type::map;
    filter(node, [&](Node& item) {
      if (!item) return false;
      if (named && item.key.empty()) throw item.error(where() + " has an empty name", "give it a name");
      if (named) path_.push_back(item.key);
      const bool keep = check(item, *shape.inner[0]);
      if (named) path_.pop_back();
      return keep;
    });
    if (node.items.size() < shape.least || node.items.size() > shape.most) throw mismatch(node, shape);
  }

  bool check_conditional(Node& node, const Shape& shape) {
    check_object(node, shape);
    const Node& when = node["when"];
    if (node.items.size() != (when ? 2U : 1U)) {
      throw node.error("an item of " + where() + " must have one value", R"(write {"path": "...", "when": "linux"})");
    }
    bool holds = !when;
    for (const Node& condition : when.kind == Kind::text ? std::span(&when, 1) : std::span(when.items)) {
      const auto matches = platform_matches(condition.text, read_os_release);
      if (!matches) {
        throw condition.error(shown(condition) + " is not a condition",
                              "write linux, macos, linux:fedora, linux:ubuntu:>=24.04, or one of these after !");
      }
      holds = holds || *matches;
    }
    node.text = node.items[node.items[0].key == "when" ? 1 : 0].text;
    node.kind = Kind::text;
    node.items.clear();
    return holds;
  }

  void pass_over(const Node& member, const Key& key) {
    const Strings harmless = split(key.harmless, ' ');
    if (asks_nothing(member) || std::ranges::find(harmless, member.text) != harmless.end()) return;
    if (key.support == Support::refused) {
      throw member.error(
          fmt::format("cordon does not implement {} ({}), and ignoring it would widen access", where(), key.help),
          "remove the key if you can do without what it restricts", "unsupported-key");
    }
    ignored.push_back(where());
  }

  bool check_member(Node& member, const Shape& shape, std::vector<Node>& renamed) {
    const Key* key = find_key(shape, member.key);
    if (key == nullptr) throw unknown_key(member, shape);
    member.merge = key->merge;
    if (!member) return key->merge == Merge::clearable;
    if (!check(member, *key->shape)) return false;
    if (key->support == Support::implemented || key->support == Support::required) return true;
    if (key->support == Support::alias) {
      (key->help.starts_with('.') ? moved_ : renamed).push_back(wrapped(member, key->help));
    } else {
      pass_over(member, *key);
    }
    return false;
  }

  void check_object(Node& node, const Shape& shape) {
    std::vector<Node> renamed;
    filter(node, [&](Node& member) {
      path_.push_back(member.key);
      const bool keep = check_member(member, shape, renamed);
      path_.pop_back();
      return keep;
    });
    for (Node& member : renamed) merge_into(node, std::move(member));
    for (const Key& key : shape.keys) {
      if (key.support != Support::required || node[key.name]) continue;
      throw node.error(fmt::format("{} lacks \"{}\"", where(), key.name), fmt::format("add it: {}", key.help));
    }
    if (shape.short_for.empty()) return;
    std::string name = node.key;
    node = wrapped(std::move(node), shape.short_for);
    node.key = std::move(name);
  }

  // A platform's overrides are a profile within the profile, with old spellings of their own.
  void check_root(Node& node) {
    std::vector<Node> outer = std::exchange(moved_, {});
    check_object(node, root_);
    for (Node& member : std::exchange(moved_, std::move(outer))) merge_into(node, std::move(member));
    Node overrides = node["platform_overrides"]["linux"];
    std::erase_if(node.items, [](const Node& member) { return member.key == "platform_overrides"; });
    overrides.key = node.key;
    if (overrides) merge_into(node, std::move(overrides));
  }

  const Shape& root_;
  Strings path_;
  std::vector<Node> moved_;
};

}  // namespace

Strings check_document(Node& document, const Shape& shape) {
  Checker checker(shape);
  checker.check(document, shape);
  return std::move(checker.ignored);
}

}  // namespace cordon

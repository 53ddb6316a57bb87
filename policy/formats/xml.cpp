#include <pugixml.hpp>

#include <algorithm>
#include <cstring>
#include <sstream>

#include "base/text.h"
#include "policy/formats/dialects.h"

namespace cordon {
namespace {

// Maven names an item by its <id>, and NuGet a setting by <add key="">. NuGet writes a space in a name as _x0020_.
std::string name_of(const pugi::xml_node& element) {
  if (const std::string_view id = trim(element.child_value("id")); !id.empty()) return std::string(id);
  std::string name = element.attribute("key").as_string(element.name());
  for (std::size_t at = 0; (at = name.find("_x00", at)) != std::string::npos; ++at) {
    const auto code = name.size() > at + 6 && name[at + 6] == '_' ? parse_unsigned(name.substr(at + 4, 2), 16) : 0;
    if (code > 0U) name.replace(at, 7, 1, static_cast<char>(*code));
  }
  return name;
}

// Of an attribute or a piece of text. False if it is dropped.
bool rewrite_value(auto holder, const std::string& key, const FieldEditor& edit) {
  Field field{key, holder.value()};
  edit(field);
  holder.set_value(field.value.c_str());
  return !field.dropped;
}

// False if it is dropped, or all that it held is.
bool rewrite_element(pugi::xml_node element, const std::string& key, const FieldEditor& edit) {
  bool dropped = false;
  for (const pugi::xml_attribute attribute : element.attributes()) {
    const std::string_view name = attribute.name();
    if (name == "key" || name.starts_with("xmlns") || name.starts_with("xsi:")) continue;
    if (!rewrite_value(attribute, name == "value" ? key : child_key(key, name), edit)) dropped = true;
  }
  const bool was_empty = element.first_child().empty();
  for (pugi::xml_node child = element.first_child(); !child.empty();) {
    const pugi::xml_node following = child.next_sibling();
    const bool kept = child.type() == pugi::node_element ? rewrite_element(child, child_key(key, name_of(child)), edit)
                                                         : rewrite_value(child, key, edit);
    if (!kept) element.remove_child(child);
    child = following;
  }
  return !dropped && (was_empty || !element.first_child().empty());
}

}  // namespace

std::string rewrite_xml(std::string_view text, const FieldEditor& edit) {
  if (trim(text).empty()) return "";
  pugi::xml_document document;
  const pugi::xml_parse_result parsed =
      document.load_buffer(text.data(), text.size(), pugi::parse_default | pugi::parse_trim_pcdata,
                           is_utf8(text) ? pugi::encoding_utf8 : pugi::encoding_latin1);
  if (!parsed) {
    const auto lines = std::ranges::count(text.substr(0, static_cast<std::size_t>(parsed.offset)), '\n');
    refuse_syntax("XML", static_cast<std::size_t>(lines) + 1);
  }
  const pugi::xml_node top = document.document_element();
  rewrite_element(top, top.name(), edit);
  std::ostringstream out;
  top.print(out, "  ");
  return "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n" + out.str();
}

}  // namespace cordon

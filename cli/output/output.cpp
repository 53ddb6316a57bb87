#include "cli/output/output.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/file.h"

namespace cordon {

void print(std::string_view text) {
  if (!write_all(STDOUT_FILENO, text)) throw_errno("output-failed", "write to standard output");
}

void print_line(std::string_view text) {
  print(std::string(text) + "\n");
}

void print_stderr(std::string_view text) {
  write_all(STDERR_FILENO, text);
}

void print_table(const std::vector<Strings>& rows) {
  std::vector<std::size_t> widths;
  for (const Strings& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const Strings& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) line += fmt::format("{:<{}}", row[i], widths[i] + 2);
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  print(text);
}

void print_json(const nlohmann::ordered_json& value) {
  print_line(value.dump(2, ' ', true, nlohmann::ordered_json::error_handler_t::replace));
}

void print_warning(std::string_view text) {
  print_stderr(fmt::format("cordon: {}: {}\n", styled("warning", Style::yellow, STDERR_FILENO), printable(text)));
}

void print_error(const Error& error) {
  std::string text = fmt::format("cordon: {} [{}]: {}\n", styled("error", Style::red, STDERR_FILENO), error.code(),
                                 printable(error.what()));
  if (!error.remedy().empty()) text += "  remedy: " + printable(error.remedy()) + "\n";
  print_stderr(text);
}

std::string styled(std::string_view text, Style style, int fd) {
  constexpr std::array kCodes{1, 2, 31, 32, 33};
  const char* no_color = std::getenv("NO_COLOR");
  const char* term = std::getenv("TERM");
  const bool plain = (no_color != nullptr && *no_color != '\0') || term == nullptr || std::string_view(term) == "dumb";
  if (plain || ::isatty(fd) == 0) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", kCodes.at(static_cast<std::size_t>(style)), text);
}

std::string readable_time(std::string_view time) {
  std::string text = printable(time.substr(0, 19));
  std::ranges::replace(text, 'T', ' ');
  return text;
}

std::string readable_duration(std::int64_t milliseconds) {
  const std::int64_t seconds = milliseconds / 1000;
  if (seconds < 1) return fmt::format("{} ms", milliseconds);
  if (seconds < 60) return fmt::format("{}.{} s", seconds, milliseconds % 1000 / 100);
  if (seconds < 3600) return fmt::format("{} min {} s", seconds / 60, seconds % 60);
  return fmt::format("{} h {} min", seconds / 3600, seconds % 3600 / 60);
}

std::string clipped(std::string_view bytes, std::size_t width) {
  std::size_t end = 0;
  for (std::size_t i = 0; i < width && end < bytes.size(); ++i)
    end += std::max<std::size_t>(utf8_length(bytes.substr(end)), 1);
  return printable(bytes.substr(0, end)) + (end < bytes.size() ? "..." : "");
}

std::string labelled_row(std::string_view label, std::string_view text) {
  return fmt::format("  {:<9} {}\n", label, text);
}

}  // namespace cordon

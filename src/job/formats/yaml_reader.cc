#include "job/formats/yaml_reader.h"

#include <yaml.h>

#include <unordered_map>
#include <utility>

#include "base/format.h"
#include "base/utf8.h"
#include "job/formats/encoding.h"
#include "job/spec/limits.h"
#include "job/spec/params.h"

namespace covey {
namespace {

// `[python, ${{ script }}]` and `{replicas: ${N}}` are not YAML, but they are what people write.
// While libyaml reads, the braces are swapped for noncharacters, which keeps columns right.
constexpr std::string_view kHiddenOpen = "\uFDD0";
constexpr std::string_view kHiddenClose = "\uFDD1";

std::string hide_parameter_braces(std::string_view text) {
  constexpr size_t kLongestPlaceholder = 200;
  std::string result;
  for (size_t open = text.find("${"); open != std::string_view::npos; open = text.find("${")) {
    result += text.substr(0, open + 1);
    text.remove_prefix(open + 1);
    const size_t braces = text.starts_with("{{") ? 2 : 1;
    const size_t close = text.substr(0, kLongestPlaceholder).find(std::string(braces, '}'));
    if (close == std::string_view::npos) continue;
    const std::string_view name = text.substr(braces, close - braces);
    if (!is_parameter_name(trim(name.substr(0, name.find(":-")))) ||
        name.find_first_of("\"'\n") != std::string_view::npos) {
      continue;
    }
    result += replace_all(replace_all(text.substr(0, close + braces), "{", kHiddenOpen), "}",
                          kHiddenClose);
    text.remove_prefix(close + braces);
  }
  return result.append(text);
}

std::string restore_parameter_braces(std::string_view text) {
  if (!contains(text, kHiddenOpen)) return std::string(text);
  return replace_all(replace_all(text, kHiddenOpen, "{"), kHiddenClose, "}");
}

// The character that `text` starts with, if a JSON string may hold it bare and a YAML one may not.
std::optional<char32_t> character_to_escape(std::string_view text) {
  if (text.starts_with('\x7F')) return 0x7F;
  if (text.size() > 1 && text[0] == '\xC2' && static_cast<unsigned char>(text[1]) < 0xA0) {
    return static_cast<unsigned char>(text[1]);
  }
  if (text.starts_with("\u2028")) return 0x2028;
  if (text.starts_with("\u2029")) return 0x2029;
  if (text.starts_with("\uFFFE")) return 0xFFFE;
  if (text.starts_with("\uFFFF")) return 0xFFFF;
  return std::nullopt;
}

// JSON is YAML, except for those characters, escaped surrogate pairs and tabs around the outermost
// value.
std::string json_as_yaml(std::string text) {
  const std::string_view content = trim(text);
  if (!content.starts_with('{') && !content.starts_with('[')) return text;
  for (size_t at = 0; text[at] != '{' && text[at] != '['; ++at) {
    if (text[at] == '\t') text[at] = ' ';
  }
  text.resize(text.find_last_not_of(" \t\n") + 1);
  const auto escaped_unit = [&](size_t at) -> int64_t {
    if (at + 6 > text.size() || text.compare(at, 2, "\\u") != 0) return 0;
    return parse_integer(std::string_view(text).substr(at + 2, 4), 16).value_or(0);
  };
  std::string result;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const std::string_view rest = std::string_view(text).substr(at);
    if (const auto code = in_string ? character_to_escape(rest) : std::nullopt) {
      result += format("\\u{:04x}", static_cast<uint32_t>(*code));
      at += utf8_character_size(rest) - 1;
      continue;
    }
    if (text[at] == '"') in_string = !in_string;
    if (text[at] != '\\') {
      result += text[at];
      continue;
    }
    const int64_t high = escaped_unit(at) - 0xD800;
    const int64_t low = escaped_unit(at + 6) - 0xDC00;
    if (high >= 0 && high < 0x400 && low >= 0 && low < 0x400) {
      append_utf8(result, static_cast<char32_t>(0x10000 + high * 0x400 + low));
      at += 11;
    } else {
      result.append(text, at++, 2);
    }
  }
  return result;
}

std::string_view as_text(const yaml_char_t* text) {
  return text == nullptr ? std::string_view() : reinterpret_cast<const char*>(text);
}

std::string hint_for(std::string_view problem, std::string_view text, char at) {
  if (contains(text, ":\u00A0"))
    return "the file has a no-break space after a colon; use a plain one";
  if (at == '`' && contains(text, "```")) return "remove the Markdown fence around the text";
  if (at == '\t' || contains(problem, "tab")) return "indent with spaces, not tabs";
  if (contains(problem, "mapping values are not allowed")) {
    return "check the indentation, and put text that contains ': ' in quotes";
  }
  if (contains(problem, "escape")) return "use single quotes, where a backslash is plain text";
  if (contains(problem, "cannot start any token") || contains(problem, "alphabetic or numeric"))
    return "put this value in quotes";
  if (contains(problem, "expected key") || contains(problem, "expected '-'")) {
    return "check the indentation, and that a value in quotes ends at its closing quote";
  }
  if (contains(problem, "expected ':'")) return "write `key: value`, with a space after the colon";
  return {};
}

// Diagnostics keeps no more, and a path can be long.
constexpr size_t kMostDuplicatesNamed = 100;

struct GiveUp {};

// A subtree's weight against the limits, so that an alias is charged before it is copied.
struct Weight {
  size_t nodes = 0;
  size_t bytes = 0;
  size_t depth = 0;
};

class Parser {
 public:
  Parser(std::shared_ptr<const Source> source, Diagnostics& diagnostics,
         ToleratesDuplicates tolerates)
      : source_(std::move(source)),
        input_(json_as_yaml(hide_parameter_braces(source_->text))),
        diagnostics_(diagnostics),
        tolerates_(tolerates) {
    if (yaml_parser_initialize(&parser_) == 0) throw std::bad_alloc();
    yaml_parser_set_encoding(&parser_, YAML_UTF8_ENCODING);
    yaml_parser_set_input_string(&parser_, reinterpret_cast<const unsigned char*>(input_.data()),
                                 input_.size());
  }
  Parser(const Parser&) = delete;
  Parser& operator=(const Parser&) = delete;
  ~Parser() {
    yaml_event_delete(&event_);
    yaml_parser_delete(&parser_);
  }

  std::vector<Node> read_documents() {
    std::vector<Node> documents;
    while (advance() != YAML_STREAM_END_EVENT) {
      if (event_.type != YAML_DOCUMENT_START_EVENT) continue;
      anchors_.clear();
      advance();
      Node document = read_node(0);
      report_duplicates(document);
      if (!document.is_null()) documents.push_back(std::move(document));
    }
    return documents;
  }

 private:
  struct Anchor {
    Node node;
    Weight weight;
  };

  Location location(const yaml_mark_t& mark) const {
    return {source_, static_cast<int>(mark.line) + 1, static_cast<int>(mark.column) + 1};
  }

  void report_duplicates(const Node& document) {
    if (duplicates_.empty()) return;
    const bool tolerated = tolerates_ != nullptr && tolerates_(document);
    for (Diagnostic& duplicate : std::exchange(duplicates_, {})) {
      if (tolerated) duplicate.severity = Severity::kWarning;
      diagnostics_.add(std::move(duplicate));
    }
  }

  std::string path() const {
    std::string text;
    for (const std::string& step : path_) {
      text += text.empty() || step.starts_with('[') ? step : "." + step;
    }
    return text;
  }

  [[noreturn]] void give_up(Location at, std::string message, std::string hint = {}) {
    diagnostics_.error({std::move(at)}, std::move(message), std::move(hint));
    throw GiveUp{};
  }

  yaml_event_type_t advance() {
    yaml_event_delete(&event_);
    if (yaml_parser_parse(&parser_, &event_) != 0) return event_.type;
    if (parser_.error == YAML_MEMORY_ERROR) throw std::bad_alloc();
    const auto offset_of = [&](size_t characters) {
      return first_characters(source_->text, characters).size();
    };
    if (parser_.error == YAML_READER_ERROR) {
      const auto before = std::string_view(input_).substr(0, parser_.problem_offset);
      give_up(location_at(source_, offset_of(count_characters(before))), parser_.problem,
              "is this a text file?");
    }
    std::string message = format("invalid YAML: {}", parser_.problem);
    if (parser_.context != nullptr) {
      message +=
          format(" {} that starts on line {}", parser_.context, parser_.context_mark.line + 1);
    }
    const char at = source_->text[offset_of(parser_.problem_mark.index)];
    give_up(location(parser_.problem_mark), message, hint_for(parser_.problem, source_->text, at));
  }

  void charge(const Weight& weight, size_t depth) {
    used_.nodes += weight.nodes;
    used_.bytes += weight.bytes;
    used_.depth = std::max(used_.depth, depth + weight.depth);
    const char* limit = nullptr;
    if (used_.depth > kMaxNesting) limit = "nesting 64 deep";
    if (used_.nodes > kMaxNodes) limit = "100,000 nodes, counted with aliases expanded";
    if (used_.bytes > kMaxExpandedBytes) limit = "32 MiB of text, counted with aliases expanded";
    if (limit != nullptr) {
      give_up(location(event_.start_mark), format("the file is past the limit of {}", limit));
    }
  }

  std::string anchor_name() const {
    switch (event_.type) {
      case YAML_SCALAR_EVENT:
        return std::string(as_text(event_.data.scalar.anchor));
      case YAML_SEQUENCE_START_EVENT:
        return std::string(as_text(event_.data.sequence_start.anchor));
      default:
        return std::string(as_text(event_.data.mapping_start.anchor));
    }
  }

  // Reads the node that starts at the current event, and stops at its last one.
  Node read_node(size_t depth) {
    if (event_.type == YAML_ALIAS_EVENT) return read_alias(depth);
    const std::string anchor = anchor_name();
    const Weight before = used_;
    used_.depth = depth;
    Node node;
    if (event_.type == YAML_SCALAR_EVENT) {
      charge({1, event_.data.scalar.length, 0}, depth);
      node = read_scalar();
    } else {
      charge({1, 0, 1}, depth);
      node = event_.type == YAML_SEQUENCE_START_EVENT ? read_list(depth + 1) : read_map(depth + 1);
    }
    if (!anchor.empty()) {
      anchors_[anchor] = {
          node, {used_.nodes - before.nodes, used_.bytes - before.bytes, used_.depth - depth}};
    }
    used_.depth = std::max(used_.depth, before.depth);
    return node;
  }

  Node read_alias(size_t depth) {
    const std::string name(as_text(event_.data.alias.anchor));
    const auto anchor = anchors_.find(name);
    if (anchor == anchors_.end()) {
      give_up(location(event_.start_mark), format("there is no anchor {} above", quote(name)),
              "put text that starts with '*' in quotes");
    }
    charge(anchor->second.weight, depth);
    return anchor->second.node;
  }

  Node read_scalar() const {
    const auto& scalar = event_.data.scalar;
    Node node = Node::plain(
        restore_parameter_braces({reinterpret_cast<const char*>(scalar.value), scalar.length}),
        location(event_.start_mark));
    node.quoted = scalar.style != YAML_PLAIN_SCALAR_STYLE || as_text(scalar.tag) == YAML_STR_TAG;
    const std::string& text = node.text;
    if (!node.quoted &&
        (text.empty() || text == "~" || text == "null" || text == "Null" || text == "NULL")) {
      node.kind = Node::Kind::kNull;
    }
    return node;
  }

  Node read_list(size_t depth) {
    Node list = Node::list(location(event_.start_mark));
    while (advance() != YAML_SEQUENCE_END_EVENT) {
      path_.push_back("[" + std::to_string(list.items.size()) + "]");
      list.items.push_back(read_node(depth));
      path_.pop_back();
    }
    return list;
  }

  Node read_map(size_t depth) {
    Node map = Node::map(location(event_.start_mark));
    std::unordered_map<std::string, size_t> positions;
    std::vector<std::pair<size_t, Node>> merges;
    while (advance() != YAML_MAPPING_END_EVENT) {
      Node key = read_node(depth);
      if (key.is_map() || key.is_list()) {
        give_up(key.location, "a key must be text",
                "if this is a template, fill it in first; parameters are written ${{ name }}");
      }
      advance();
      path_.push_back(key.text);
      Node value = read_node(depth);
      if (key.text == "<<" && !key.quoted) {
        merges.emplace_back(map.entries.size(), std::move(value));
      } else if (const auto [first, is_new] = positions.emplace(key.text, map.entries.size());
                 is_new) {
        map.entries.push_back({std::move(key.text), key.location, std::move(value)});
      } else {
        Node::Entry& entry = map.entries[first->second];
        const bool shown = duplicates_.size() < kMostDuplicatesNamed;
        duplicates_.push_back(
            {Severity::kError,
             {key.location, shown ? path() : ""},
             format("duplicate key, first given on line {}", entry.key_location.line),
             "keep one of the two"});
        entry.value = std::move(value);
      }
      path_.pop_back();
    }
    if (!merges.empty()) merge(map, positions, merges);
    return map;
  }

  // Merged keys stand where `<<` stood. The map's own keys win, then earlier merges.
  void merge(Node& map, std::unordered_map<std::string, size_t>& taken,
             std::vector<std::pair<size_t, Node>>& merges) {
    std::vector<Node::Entry> own = std::exchange(map.entries, {});
    size_t moved = 0;
    const auto move_own_up_to = [&](size_t end) {
      for (; moved < end; ++moved) map.entries.push_back(std::move(own[moved]));
    };
    for (auto& [position, value] : merges) {
      move_own_up_to(position);
      for (Node& other : value.is_list() ? std::span(value.items) : std::span(&value, 1)) {
        if (!other.is_map()) give_up(other.location, "'<<' merges a map or a list of maps");
        for (Node::Entry& entry : other.entries) {
          if (taken.emplace(entry.key, 0).second) map.entries.push_back(std::move(entry));
        }
      }
    }
    move_own_up_to(own.size());
  }

  std::shared_ptr<const Source> source_;
  std::string input_;
  Diagnostics& diagnostics_;
  ToleratesDuplicates tolerates_;
  std::vector<Diagnostic> duplicates_;  // Of this document, whose format is not known yet.
  yaml_parser_t parser_{};
  yaml_event_t event_{};
  std::unordered_map<std::string, Anchor> anchors_;
  Strings path_;
  Weight used_;
};

}  // namespace

std::optional<std::vector<Node>> parse_yaml(const std::shared_ptr<const Source>& source,
                                            Diagnostics& diagnostics,
                                            ToleratesDuplicates tolerates) {
  try {
    return Parser(source, diagnostics, tolerates).read_documents();
  } catch (const GiveUp&) {
    return std::nullopt;
  }
}

}  // namespace covey

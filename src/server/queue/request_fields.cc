#include "server/queue/request_fields.h"

#include <set>

#include "base/format.h"
#include "base/json.h"
#include "job/formats/encoding.h"
#include "job/formats/yaml_reader.h"

namespace covey {
namespace {

std::string rendered_errors(const Diagnostics& diagnostics) {
  std::string text;
  for (const Diagnostic& found : diagnostics.sorted()) {
    if (found.severity == Severity::kError) text += render(found, false);
  }
  return std::string(trim(text));
}

}  // namespace

InvalidInput::InvalidInput(const Diagnostics& diagnostics)
    : HttpError(400, rendered_errors(diagnostics)), problems_(diagnostics.sorted()) {}

void refuse_if_invalid(const Diagnostics& diagnostics) {
  if (diagnostics.has_errors()) throw InvalidInput(diagnostics);
}

Node parse_json_object(std::string_view text) {
  constexpr int kDeepest = 8;
  // Adding a key takes time in the number of keys, and closing an object in that of its neighbours.
  constexpr int kMostKeysAndContainers = 5000;
  constexpr int kMostValues = 250'000;
  if (trim(text).empty()) return Node::map();
  int structure = 0;
  int values = 0;
  const auto within_limits = [&](int depth, Json::parse_event_t event, Json& /*value*/) {
    using Step = Json::parse_event_t;
    if (event == Step::value) ++values;
    if (event == Step::key || event == Step::object_start || event == Step::array_start)
      ++structure;
    if (depth > kDeepest || structure > kMostKeysAndContainers || values > kMostValues) {
      throw HttpError(413,
                      "the request's JSON is past a limit: 8 levels, 5,000 keys or 250,000 values");
    }
    return true;
  };
  try {
    const Json json = Json::parse(text, within_limits);
    if (json.is_object()) return node_from_json(json);
  } catch (const Json::parse_error& error) {
    // Its own message quotes the input, which may hold secrets.
    throw HttpError(400, format("the request is not JSON: it goes wrong at byte {}", error.byte));
  } catch (const Json::out_of_range&) {
    throw HttpError(400, "the request has a number that is too large");
  }
  throw HttpError(400, "the request must be a JSON object");
}

Node parse_document(const std::string& text) {
  Diagnostics diagnostics;
  const auto source = decode_source("request", text, diagnostics);
  auto documents = source ? parse_yaml(source, diagnostics) : std::nullopt;
  refuse_if_invalid(diagnostics);
  if (!documents || documents->size() != 1 || !documents->front().is_map()) {
    throw HttpError(400, "the request must be one JSON or YAML object");
  }
  return std::move(documents->front());
}

void add_query(const Exchange& exchange, Node& query) {
  std::set<std::string> seen;
  const auto only_once = [&](const std::string& what) {
    if (!seen.insert(what).second)
      throw HttpError(400, format("the query has {} twice", quote(what)));
  };
  for (const auto& [name, value] : exchange.query()) {
    if (name != "set" && name != "sweep" && name != "label") {
      only_once(name);
      if (!value.empty()) query.at(name) = Node::string(value);
      continue;
    }
    const size_t equals = value.find('=');
    if (equals == std::string::npos) {
      throw HttpError(400, format("{} expects NAME=VALUE, found {}", name, quote(value)));
    }
    only_once(name + "=" + value.substr(0, equals));
    Node& entry = query.at(name == "label" ? "labels" : name).at(value.substr(0, equals));
    entry = name == "sweep" ? Node::list() : Node::string(value.substr(equals + 1));
    if (name != "sweep") continue;
    for (const std::string& item : split(value.substr(equals + 1), ','))
      entry.items.push_back(Node::string(item));
  }
}

}  // namespace covey

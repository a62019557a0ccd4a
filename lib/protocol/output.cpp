#include "lib/protocol/output.h"

#include <algorithm>

namespace whichrank::protocol {
namespace {

constexpr std::int64_t kLargestOffset = 1LL << 48;

Json cursor_to_json(const LogCursor& cursor) {
  Json json = Json::object();
  for (const auto& [container, at] : cursor) {
    json[container] = {{"restart", at.restart}, {"after", at.after}, {"offset", at.offset}, {"mark", at.mark}};
  }
  return json;
}

LogCursor cursor_from_json(const Json& json) {
  LogCursor cursor;
  for (const auto& [container, at] : json_object(json, {}).items()) {
    cursor[container] = {.restart = json_int(at, {"restart"}),
                         .after = json_string(at, {"after"}),
                         .offset = std::clamp<std::int64_t>(json_int(at, {"offset"}), 0, kLargestOffset),
                         .mark = json_int(at, {"mark"})};
  }
  return cursor;
}

}  // namespace

Json to_json(const OutputRequest& request) {
  return {{"cursor", cursor_to_json(request.cursor)},
          {"containers", request.containers},
          {"wait", static_cast<int>(request.wait.count())}};
}

OutputRequest output_request_from_json(const Json& json) {
  OutputRequest request{.cursor = cursor_from_json(json_at(json, {"cursor"})),
                        .wait = Seconds(json_int(json, {"wait"}))};
  for (const Json& name : json_array(json, {"containers"})) request.containers.push_back(json_string(name, {}));
  return request;
}

std::string encode_batch(const LogBatch& batch) {
  Json chunks = Json::array();
  for (const LogChunk& chunk : batch.chunks) {
    chunks.push_back({{"container", chunk.container},
                      {"restart", chunk.restart},
                      {"size", chunk.bytes.size()},
                      {"after_gap", chunk.after_gap}});
  }
  std::string encoded = dump_json({{"cursor", cursor_to_json(batch.cursor)}, {"chunks", std::move(chunks)}}) + "\n";
  for (const LogChunk& chunk : batch.chunks) encoded += chunk.bytes;
  return encoded;
}

Result<LogBatch> decode_batch(std::string_view encoded) {
  const std::size_t end = encoded.find('\n');
  const auto header = parse_json(encoded.substr(0, end));
  if (end == std::string_view::npos || !header) return Error{"the batch of output has no header"};
  encoded.remove_prefix(end + 1);
  LogBatch batch{.cursor = cursor_from_json(json_at(*header, {"cursor"}))};
  for (const Json& chunk : json_array(*header, {"chunks"})) {
    const auto size = static_cast<std::size_t>(json_int(chunk, {"size"}));
    if (size > encoded.size()) return Error{"the batch of output is cut short"};
    batch.chunks.push_back({json_string(chunk, {"container"}), json_int(chunk, {"restart"}),
                            std::string(encoded.substr(0, size)), json_bool(chunk, {"after_gap"})});
    encoded.remove_prefix(size);
  }
  return batch;
}

}  // namespace whichrank::protocol

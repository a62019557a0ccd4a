#pragma once

#include "lib/base/clock.h"
#include "lib/base/json.h"
#include "lib/model/log_batch.h"

namespace whichrank::protocol {

// A sidecar asks its node's agent for its pod's output. The reply is a LogBatch.
inline constexpr const char* kOutputPath = "/v1/output";

struct OutputRequest {
  LogCursor cursor;
  std::vector<std::string> containers;  // none means all but whichrank's own
  Seconds wait = 0s;                    // for something new; sent in whole seconds
};

Json to_json(const OutputRequest& request);
OutputRequest output_request_from_json(const Json& json);

// A line of JSON, then the chunks' bytes as they are.
std::string encode_batch(const LogBatch& batch);
Result<LogBatch> decode_batch(std::string_view encoded);

}  // namespace whichrank::protocol

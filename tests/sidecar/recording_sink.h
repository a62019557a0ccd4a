#pragma once

#include <string>
#include <vector>

#include "lib/host/logs/file_follower.h"

namespace whichrank::test {

struct RecordingSink : host::StreamSink {
  std::size_t open(const std::string& name) override {
    names.push_back(name);
    return names.size() - 1;
  }
  void feed(std::size_t /*stream*/, std::string_view bytes) override { text += bytes; }
  void close(std::size_t stream) override { closed.push_back(names.at(stream)); }
  void error(const std::string& message) override { errors.push_back(message); }

  std::string text;
  std::vector<std::string> names;
  std::vector<std::string> closed;
  std::vector<std::string> errors;
};

}  // namespace whichrank::test

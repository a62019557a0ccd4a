#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "lib/base/json.h"

namespace whichrank::cli {

// Parses the API server's answer one object at a time, as its bytes arrive. Most of a pod's bytes are parts that say
// nothing of its job, such as managedFields and volumes. Those become null before the object is parsed.
class ItemReader {
 public:
  enum class Form {
    list,    // the items of a list
    events,  // of a watch
  };

  ItemReader(Form form, std::function<void(Json)> take) : form_(form), take_(std::move(take)) {}

  void feed(std::string_view bytes);

  // The list's resourceVersion. It is an error if the answer was cut short, or is no such JSON.
  Result<std::string> finish();

 private:
  std::size_t read_string(std::string_view bytes, std::size_t at);
  void open(char bracket);
  void close(char bracket);
  std::string& kept() { return is_in_item_ ? item_ : frame_; }

  const Form form_;
  const std::function<void(Json)> take_;
  std::string item_;
  std::string frame_;  // all that is in no item
  std::size_t last_string_ = 0;
  int depth_ = 0;
  int skipped_depth_ = 0;     // of the brackets that are open in a part that is left out
  bool is_in_array_ = false;  // one of the answer's own fields
  bool is_in_item_ = false;
  bool is_in_string_ = false;
  bool is_escaped_ = false;
  Result<> result_;
};

}  // namespace whichrank::cli

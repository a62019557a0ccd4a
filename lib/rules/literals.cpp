#include "lib/rules/literals.h"

#include <hs.h>

#include <algorithm>
#include <new>
#include <numeric>

namespace whichrank::diagnosis {

Result<Literals> Literals::compile(const std::vector<std::string>& literals, bool ignore_case) {
  std::vector<const char*> texts;
  std::vector<std::size_t> sizes;
  for (const std::string& literal : literals) {
    texts.push_back(literal.data());
    sizes.push_back(literal.size());
  }
  const std::vector<unsigned> flags(literals.size(), ignore_case ? HS_FLAG_CASELESS : 0);
  std::vector<unsigned> ids(literals.size());
  std::iota(ids.begin(), ids.end(), 0);
  hs_database_t* database = nullptr;
  hs_compile_error_t* failure = nullptr;
  if (hs_compile_lit_multi(texts.data(), flags.data(), ids.data(), sizes.data(), literals.size(), HS_MODE_BLOCK,
                           nullptr, &database, &failure) != HS_SUCCESS) {
    Error error{std::string("cannot compile the rules: ") +
                (failure != nullptr ? failure->message : "unsupported CPU")};
    hs_free_compile_error(failure);
    return error;
  }
  Literals compiled;
  compiled.database_.reset(database, hs_free_database);
  return compiled;
}

LiteralScanner::LiteralScanner(Literals literals) : literals_(std::move(literals)) {
  hs_scratch_t* scratch = nullptr;
  if (hs_alloc_scratch(literals_.database_.get(), &scratch) != HS_SUCCESS) throw std::bad_alloc();
  scratch_.reset(scratch, hs_free_scratch);
}

const std::vector<Hit>& LiteralScanner::scan(std::string_view text) {
  hits_.clear();
  if (text.empty()) return hits_;
  const auto collect = [](unsigned id, unsigned long long, unsigned long long end, unsigned, void* hits) {
    static_cast<std::vector<Hit>*>(hits)->push_back({id, static_cast<std::uint32_t>(end)});
    return 0;
  };
  hs_scan(literals_.database_.get(), text.data(), text.size(), 0, scratch_.get(), collect, &hits_);
  const auto by_end = [](const Hit& a, const Hit& b) { return a.end < b.end; };
  if (!std::is_sorted(hits_.begin(), hits_.end(), by_end)) std::stable_sort(hits_.begin(), hits_.end(), by_end);
  return hits_;
}

}  // namespace whichrank::diagnosis

#pragma once

#include <map>

#include "operator/member.h"
#include "operator/surroundings.h"

namespace whichrank::op {

struct Judgement {
  Verdict verdict;
  std::int64_t digests = 0;  // whole ones that it rests on
};

// Joins the digests that are fresh with the pods' states and their nodes' facts. The members are left as they were.
Judgement judge_members(std::map<std::string, Member>& members, const std::function<bool(const Member&)>& is_fresh,
                        const Surroundings& around);

}  // namespace whichrank::op

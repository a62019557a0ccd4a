#pragma once

#include <string_view>

namespace whichrank::diagnosis {

enum class PrintedLoss { none, finite, not_finite };

// What one line says of the training loss. An evaluation's loss, a loss's part and the loss scale are `none`.
PrintedLoss loss_in(std::string_view line);

}  // namespace whichrank::diagnosis

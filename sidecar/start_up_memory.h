#pragma once

namespace whichrank::sidecar {

// Gives back the heap, and the pages of code, that only start-up needed. Vectorscan's compiler alone is 3 MiB.
void release_start_up_memory();

}  // namespace whichrank::sidecar

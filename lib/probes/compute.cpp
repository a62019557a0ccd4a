#include "lib/probes/compute.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "lib/checks/finding_builder.h"

namespace whichrank::probes {
namespace {

using namespace kernels;

// The operands are whole numbers, small enough that every sum is exact in any order. In each product one factor uses
// all bits of the format's significand, and the other is smaller.
struct NumberFormat {
  unsigned bits;
  unsigned exponent_bits;  // 0 for integers
  int largest_wide;
  int largest_narrow;
};

// In the order of kTensorFormats. Hopper adds FP8 products with about 14 bits.
constexpr std::array<NumberFormat, kCircuits - kFirstTensor> kNumberFormats = {
    {{16, 5, 2047, 31}, {16, 8, 255, 31}, {32, 8, 2047, 31}, {8, 0, 127, 127}, {8, 4, 15, 5}}};
static_assert(kNumberFormats.size() == kTensorFormats.size());

std::uint32_t encode_number(int value, const NumberFormat& format) {
  if (format.exponent_bits == 0 || value == 0) return static_cast<std::uint8_t>(value);
  const unsigned fraction_bits = format.bits - 1 - format.exponent_bits;
  const auto magnitude = static_cast<std::uint32_t>(std::abs(value));
  const unsigned exponent = std::bit_width(magnitude) - 1;
  const unsigned bias = (1U << (format.exponent_bits - 1)) - 1;
  const std::uint32_t sign = value < 0 ? 1U << (format.bits - 1) : 0;
  return sign | (exponent + bias) << fraction_bits | (magnitude - (1U << exponent)) << (fraction_bits - exponent);
}

// By tile, line and place in the line.
using TileValues = std::array<std::array<std::array<int, kRowWords * 4>, kTile>, kTiles>;

// `side` is 0 for A and 1 for B, which take turns at having the wide factor.
TileValues fill_tiles(Tiles& tiles, const NumberFormat& format, unsigned side, std::uint32_t& state) {
  const unsigned per_word = 32 / format.bits;
  TileValues values{};
  for (unsigned line = 0; line < kTiles * kTile; ++line) {
    for (unsigned k = 0; k < kRowWords * per_word; ++k) {
      const int largest = (k + side) % 2 == 0 ? format.largest_wide : format.largest_narrow;
      state = mix(state);
      const int value = static_cast<int>(state % (2 * largest + 1)) - largest;
      values[line / kTile][line % kTile][k] = value;
      tiles[line / kTile][line % kTile][k / per_word] |= encode_number(value, format) << (k % per_word * format.bits);
    }
  }
  return values;
}

Matrices work_out_matrices(const NumberFormat& format, std::uint32_t seed) {
  Matrices matrices{};
  const TileValues a = fill_tiles(matrices.a, format, 0, seed);
  const TileValues b = fill_tiles(matrices.b, format, 1, seed);
  for (unsigned row = 0; row < kTile; ++row) {
    for (unsigned column = 0; column < kTile; ++column) {
      int sum = 0;
      for (unsigned step = 0; step < kTensorSteps; ++step) {
        const auto& line = a[tile_of_a(step)][row];
        sum = std::inner_product(line.begin(), line.end(), b[tile_of_b(step)][column].begin(), sum);
      }
      matrices.product[row][column] =
          format.exponent_bits == 0 ? same_bits<std::uint32_t>(sum) : same_bits<std::uint32_t>(static_cast<float>(sum));
      // Products are compared by their bits, and a zero may have either sign.
      if (sum == 0) return work_out_matrices(format, seed);
    }
  }
  return matrices;
}

Answers work_out_answers() {
  Answers answers{};
  for (unsigned thread = 0; thread < kBlockThreads; ++thread) {
    answers.of_thread[kInteger][thread] = integer_chain(thread);
    answers.of_thread[kFloat32][thread] = float32_chain(thread);
    answers.of_thread[kFloat64][thread] = float64_chain(thread);
    answers.of_thread[kSharedMemory][thread] = shared_chain(thread, mix);
  }
  for (unsigned i = 0; i < kNumberFormats.size(); ++i) answers.matrices[i] = work_out_matrices(kNumberFormats[i], i);
  return answers;
}

std::string circuit_name(unsigned circuit) {
  constexpr std::array<const char*, kFirstTensor> kNames = {"integer", "FP32", "FP64", "shared memory"};
  return circuit < kFirstTensor ? kNames.at(circuit)
                                : fmt::format("{} tensor", kTensorFormats.at(circuit - kFirstTensor));
}

void judge_units(const Gpu& gpu, const std::vector<UnitResult>& units, ProbeStep& step) {
  std::vector<std::string> wrong_units;
  unsigned tested = 0;
  for (std::size_t unit = 0; unit < units.size(); ++unit) {
    if (units[unit].wrong != 0) wrong_units.push_back(std::to_string(unit));
    tested |= units[unit].tested;
  }
  step.figures["units_seen"] =
      static_cast<double>(std::ranges::count_if(units, [](UnitResult unit) { return unit.tested != 0; }));
  step.figures["units_wrong"] = static_cast<double>(wrong_units.size());
  step.figures["tensor"] = (tested & kAllTensorCircuits) != 0 ? 1 : 0;
  for (unsigned i = 0; i < kTensorFormats.size(); ++i)
    step.figures[kTensorFormats[i]] = tested >> (kFirstTensor + i) & 1U;
  if (tested == 0) throw Failure(Outcome::refused, "the kernel left no result");
  if (wrong_units.empty()) return;

  std::vector<std::string> circuits;
  std::ptrdiff_t fewest = std::ssize(units);
  for (unsigned circuit = 0; circuit < kCircuits; ++circuit) {
    const auto wrong = std::ranges::count_if(units, [&](UnitResult unit) { return (unit.wrong >> circuit & 1U) != 0; });
    if (wrong == 0) continue;
    circuits.push_back(circuit_name(circuit));
    fewest = std::min(fewest, wrong);
  }
  step.figures["units_with_rarest_error"] = static_cast<double>(fewest);
  throw Failure(Outcome::wrong_data, fmt::format("wrong {} results from {} {}", checks::listed(circuits, kCircuits),
                                                 gpu.info().rocm ? "CU" : "SM", checks::listed(wrong_units)));
}

}  // namespace

const Answers& known_answers() {
  static const Answers answers = work_out_answers();
  return answers;
}

// `workspace` holds the answers, then the units' results.
void test_compute(const Gpu& gpu, Address& workspace, unsigned rounds, ProbeStep& step) {
  constexpr int kLaunches = 3;
  constexpr unsigned kBlocksPerUnit = 8;  // enough that every unit gets some
  Device& device = gpu.device();
  std::vector<UnitResult> units(kMostUnits);
  const std::size_t result_bytes = units.size() * sizeof(UnitResult);
  if (workspace == 0) workspace = device.allocate(sizeof(Answers) + result_bytes);
  ComputeArguments arguments{workspace, workspace + sizeof(Answers), rounds, 0};
  device.upload(arguments.answers, &known_answers(), sizeof(Answers));
  device.upload(arguments.units, units.data(), result_bytes);
  device.record(0);
  for (int launch = 1; launch <= kLaunches; ++launch) {
    device.launch(Kernel::compute, gpu.info().units * kBlocksPerUnit, &arguments);
    device.record(launch);
  }
  gpu.wait();
  device.download(units.data(), arguments.units, result_bytes);
  // The best time, because the first launch may find the clocks still low.
  double best = device.seconds_between(0, 1);
  for (int launch = 2; launch <= kLaunches; ++launch) best = std::min(best, device.seconds_between(launch - 1, launch));
  step.figures["kernel_seconds"] = best / rounds;
  judge_units(gpu, units, step);
}

}  // namespace whichrank::probes

#include "sim/plan/room.hpp"

#include <gtest/gtest.h>

#include <algorithm>

#include "tensor/random.hpp"

namespace shardsim::planning {
namespace {

TEST(Room, AgreesWithAWalkOverTheSteps) {
  Random random(3);
  const auto bytes = [&] { return static_cast<double>(random.integer(-20, 20)); };
  for (int size = 1; size <= 40; ++size) {
    std::vector<double> left(size);
    std::generate(left.begin(), left.end(), bytes);
    Room room(left);
    for (int change = 0; change < 50; ++change) {
      const auto first = static_cast<int>(random.integer(0, size - 1));
      const Room::Steps steps{first, static_cast<int>(random.integer(first + 1, size))};
      const double more = bytes();
      EXPECT_EQ(room.least(steps), *std::min_element(left.begin() + steps.first, left.begin() + steps.end));
      double extra = 0;
      for (int step = steps.first; step < steps.end; ++step) {
        extra += shortfall(left[step] - more) - shortfall(left[step]);
        left[step] -= more;
      }
      EXPECT_EQ(room.extra_shortfall(steps, more), extra);
      room.take(steps, more);
    }
  }
}

}  // namespace
}  // namespace shardsim::planning

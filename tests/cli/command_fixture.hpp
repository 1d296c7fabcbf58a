#pragma once

#include <sys/wait.h>

#include <cstdlib>
#include <string>

#include "sim/report/terminal.hpp"
#include "tests/scratch_folder.hpp"
#include "tests/text_assertions.hpp"

namespace shardsim {

/// Runs the built command as a user would, from a shell in a scratch folder.
class CommandFixture : public testing::Test {
 protected:
  struct Output {
    int status = 0;
    std::string out;
    std::string error;
  };

  /// `$SHARDSIM` in `command` is the program.
  Output shell(const std::string& command) const {
    const std::string script = fmt::format("cd {} && export SHARDSIM={} && {{ {}\n}} </dev/null >.out 2>.error",
                                           shell_command({folder.root()}), shell_command({SHARDSIM_PROGRAM}), command);
    const int status = std::system(script.c_str());
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, folder.read(".out"), folder.read(".error")};
  }

  Output shardsim(const std::string& arguments, int processes = 1) const {
    const std::string launcher =
        processes == 1 ? "" : fmt::format("timeout 120 {} -np {} ", SHARDSIM_MPIRUN, processes);
    return shell(launcher + "\"$SHARDSIM\" " + arguments);
  }

  bool has_program(const std::string& name) const { return shell("command -v " + name).status == 0; }

  /// A scenario that fails at line 2 of its program, which is line 7 of its file.
  static std::string wrong_relu(const std::string& name) {
    return "name: " + to_json(name) + R"yaml(
mesh: 4
rules: {aten.relu.default: ["P(sum) -> P(sum)"]}
tensors: {x: {shape: [4, 6], placements: [P(sum)]}}
program: |
  y = neg(x)
  z = relu(y)
)yaml";
  }

  static constexpr const char* kGather =
      "name: gather\nmesh: 2\ntensors: {x: {shape: [4], placements: [S(0)]}}\nprogram: y = redistribute(x, [R])\n";

  ScratchFolder folder;
};

}  // namespace shardsim

#pragma once

#include <string>
#include <vector>

#include "collectives/plan.hpp"
#include "sim/runtime/failure.hpp"

namespace shardsim {

struct LineTrace;

// Each gives a <figure> of bounded size, whatever the size of the tensor and the mesh.

/// Which ranks hold which part of a tensor.
std::string layout_figure(const std::string& name, const TensorSpec& spec);

/// The tensor's elements in the colours of the ranks that hold them, the wrong ones marked.
std::string wrong_elements_figure(const WrongElements& wrong);

/// Bytes by kind of collective, and from each rank to each other.
std::string traffic_figures(const std::vector<const Plan*>& plans, int ranks);
/// Bytes by the calls that a program spells out itself; empty if it has none.
std::string explicit_calls_figure(const std::vector<LineTrace>& lines);

/// Any text under a title. The first row is the heading, and rows past a few hundred are only counted.
std::string html_table(const std::string& title, const std::vector<std::vector<std::string>>& rows);

}  // namespace shardsim

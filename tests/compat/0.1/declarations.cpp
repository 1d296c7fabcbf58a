// Compiles and links a use of every public declaration in the headers that 0.1.0 installed. None is run.

#include <cstdlib>
#include <type_traits>

namespace shardsim {}
using namespace shardsim;

template <class T>
T a() {
  std::abort();
}

template <class T>
void gives(std::type_identity_t<T> /*result*/) {}

#include "declarations.inc"

int main() {}

# Shared by the scripts beside it: installs what is missing, and builds.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

BUILD_PACKAGES=(g++ cmake ninja-build ccache pkg-config openmpi-bin libopenmpi-dev libboost1.81-dev
  libboost-context1.81-dev libcli11-dev libfmt-dev libyaml-cpp-dev nlohmann-json3-dev libopenblas-pthread-dev
  libxxhash-dev libmimalloc-dev)
TEST_PACKAGES=(libgtest-dev librapidcheck-dev libbenchmark-dev iproute2 procps python3-dev pybind11-dev python3-numpy
  python3-pytest)

# Open MPI refuses root unless told twice, and spins on a core that another process needs unless told to yield.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_mpi_yield_when_idle=1

install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian; going on as if these were installed: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# build PRESET [TARGET...]
build() {
  local preset=$1
  shift
  cmake --preset "$preset" --log-level=WARNING >/dev/null
  cmake --build --preset "$preset" --parallel "$(nproc)" ${1:+--target "$@"}
}

# on_processes N COMMAND...
on_processes() {
  mpirun --oversubscribe --bind-to none -np "$@"
}

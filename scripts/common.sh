# Shared by the scripts beside it: installs what is missing, and builds.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

is_installed() {
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]
}

# The packages of two Boost versions conflict, so Context is taken from the version that is there, if one is.
boost_context_package() {
  local version
  version=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' 'libboost1.*-dev' 2>/dev/null |
    sed -n 's/^installed libboost\(1\.[0-9]*\)-dev$/\1/p') || true
  echo "libboost-context${version:+${version%%$'\n'*}}-dev"
}

BUILD_PACKAGES=(g++ cmake ninja-build ccache pkg-config openmpi-bin libopenmpi-dev "$(boost_context_package)"
  libcli11-dev libfmt-dev libyaml-cpp-dev nlohmann-json3-dev libopenblas-pthread-dev libxxhash-dev libmimalloc-dev)
TEST_PACKAGES=(libgtest-dev librapidcheck-dev libbenchmark-dev iproute2 procps python3-dev pybind11-dev python3-numpy
  python3-pytest python3-jsonschema)

# Open MPI refuses root unless told twice, and spins on a core that another process needs unless told to yield.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_mpi_yield_when_idle=1

install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian; going on as if these were installed: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends --no-remove \
    "${missing[@]}" || { echo "These could not be installed, and nothing was removed: ${missing[*]}" >&2; exit 2; }
}

# Prints the folder of an environment from conda-forge, which it makes if need be: conda_environment PACKAGE...
conda_environment() {
  local folder
  folder=${XDG_CACHE_HOME:-$HOME/.cache}/shardsim/conda-$(cksum <<<"$*" | cut -d ' ' -f 1)
  if [[ ! -e $folder/complete ]]; then
    command -v micromamba >/dev/null || { echo "Install micromamba, which fetches $*" >&2; exit 2; }
    rm -rf "$folder"
    micromamba create -q -y -p "$folder" -c conda-forge "$@" >&2 && touch "$folder/complete" || exit 2
  fi
  echo "$folder"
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

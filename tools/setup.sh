# shellcheck shell=bash disable=SC2034
# What ./dev installs, and how.

build_packages=(
  ccache cmake g++ make ninja-build pkg-config
  libcli11-dev libfmt-dev libhdf5-dev libhwloc-dev libhwy-dev libisal-dev libprotozero-dev
  libzip-dev nlohmann-json3-dev zlib1g-dev
  libcurl4-openssl-dev libjpeg-dev libpng-dev libssl-dev
  libgif-dev libstb-dev libutf8proc-dev libwebp-dev
)
test_packages=(libgmock-dev libgtest-dev openmpi-bin)
arm_packages=(g++-aarch64-linux-gnu qemu-user)
fuzz_packages=(clang libclang-rt-dev)
lint_packages=(clang-format clang-tidy git shellcheck)

# From conda-forge, for the wheel. This fmt and this build of libxml2, which has no ICU, need nothing
# that an old system lacks. HDF5 is static because its shared library would bring curl.
wheel_packages=(
  gcc=12.4 gxx=12.4 sysroot_linux-64=2.28 python=3.11 pip wheel
  cli11 fmt=9.1 giflib hdf5-static=1.12 isa-l libcurl libhwloc libjpeg-turbo libpng libutf8proc
  libwebp-base 'libxml2-16=2.15.4=hbdfff7e_*' libzip nlohmann_json openssl zlib
)
wheel_tools=(auditwheel==6.8.2 nanobind==3.1.0 patchelf==0.19.3.0 scikit-build-core==1.2.1 xla-cpu-pjrt==0.0.1)
# The newest C++ runtime that manylinux_2_28 may assume.
old_runtime=(libgcc-ng=7.5.0 libstdcxx-ng=7.5.0=h6de172a_20)

need_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This system has no apt. Make sure that it has the like of these Debian packages: $*" >&2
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
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# need_arm_root FOLDER: unpacks the arm64 builds of our libraries there. apt gets a state of its own,
# so the system's packages and architectures stay as they are.
need_arm_root() {
  local root=$PWD/$1 wanted package link
  mapfile -t wanted < <(printf '%s\n' "${build_packages[@]}" "${test_packages[@]}" | grep -e '-dev$')
  [[ $(cat "$root/packages" 2>/dev/null) == "${wanted[*]}" ]] && return
  echo "Unpacking arm64 libraries into $1" >&2
  local state=$root/var/apt
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=true
    -o APT::Sandbox::User="$(id -un)" -o Dir::State="$state" -o Dir::State::status=/dev/null -o Dir::Cache="$state")
  mkdir -p "$state"/{lists,archives}/partial
  "${apt[@]}" update
  "${apt[@]}" install -y --download-only --no-install-recommends "${wanted[@]}"
  for package in "$state"/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
  rm -r "$state"
  # Absolute links would lead out of the folder.
  find "$root" -type l -lname '/*' | while read -r link; do
    ln -sfnr "$root$(readlink "$link")" "$link"
  done
  echo "${wanted[*]}" >"$root/packages"
}

# need_conda FOLDER PACKAGE...: makes an environment of conda-forge's packages, unless it is there.
need_conda() {
  [[ $(cat "$1/packages" 2>/dev/null) == "${*:2}" ]] && return
  if ! command -v micromamba >/dev/null; then
    echo "This needs micromamba on the PATH, to install from conda-forge. The Mamba project's manual says how to get it." >&2
    return 1
  fi
  echo "Installing into $1 from conda-forge" >&2
  rm -rf "$1"
  micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$PWD/$1" "${@:2}"
  echo "${*:2}" >"$1/packages"
}

need_venv() {
  [[ -x .venv/bin/pip ]] && return
  python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
  python3 -m venv .venv
}

# fetch_plugin PACKAGE FOLDER: puts a PJRT plugin where our builds look for it. Fails if PyPI has none.
fetch_plugin() {
  [[ -d build/pjrt/$2 ]] && return
  command -v python3 >/dev/null || need_packages python3
  need_venv || return
  echo "Fetching $1" >&2
  .venv/bin/pip install --quiet --no-deps --target build/pjrt "$1"
}

# Apart from build/pjrt, where every build would find it. cuDNN plans without a GPU, but not without
# the driver's library, which PyPI lacks.
need_cuda_compiler() {
  need_venv
  [[ -d build/cuda/jax_plugins ]] || {
    echo "Fetching XLA's CUDA plugin, ptxas and cuDNN" >&2
    .venv/bin/pip install --quiet --no-compile --target build/cuda jax-cuda13-pjrt==0.12.1 \
      nvidia-cuda-nvcc nvidia-cuda-nvrtc "nvidia-cudnn-cu13==9.19.*"
  }
  if [[ ! -d build/cuda/driver ]] && command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --no-deps --override-channels --channel conda-forge \
      --prefix "$PWD/build/cuda/driver" cuda-compat-impl
  fi
}

need_python_tools() {
  cmp -s tests/requirements.txt .venv/requirements.txt && return
  need_venv
  echo "Installing the test tools into .venv" >&2
  .venv/bin/pip install --quiet --requirement tests/requirements.txt
  cp tests/requirements.txt .venv/requirements.txt
}

need_docs_tools() {
  local venv=build/docs/venv
  cmp -s tools/reference/requirements.txt $venv/requirements.txt && return
  python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
  echo "Installing Sphinx into $venv" >&2
  python3 -m venv $venv
  $venv/bin/pip install --quiet --no-compile --requirement tools/reference/requirements.txt
  cp tools/reference/requirements.txt $venv
}

need_python_headers() {
  local folder
  folder=$(.venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("include"))')
  [[ -f $folder/Python.h ]] || need_packages python3-dev
}

# PyTorch brings 5 GB of CUDA, so it stays out of .venv, which has the other peers.
need_peers() {
  need_python_tools
  export PEERS=${PEERS:-$HOME/.cache/lockstep-peers}
  [[ -x $PEERS/torch/bin/transformers ]] && return
  echo "Installing PyTorch into $PEERS/torch" >&2
  python3 -m venv "$PEERS/torch"
  "$PEERS/torch/bin/pip" install --quiet --no-compile torch numpy transformers peft
}

# JAX brings the CUDA plugin and its libraries, and Lockstep runs on the same ones.
need_cuda_peers() {
  if ! nvidia-smi --list-gpus 2>/dev/null | grep -q '^GPU'; then
    echo "No NVIDIA GPU was found: nvidia-smi lists none. CUDA 13 needs driver 580 or newer." >&2
    exit 1
  fi
  need_peers
  [[ -f $PEERS/jax-cuda/installed ]] && return
  echo "Installing JAX and CUDA into $PEERS/jax-cuda" >&2
  python3 -m venv "$PEERS/jax-cuda"
  "$PEERS/jax-cuda/bin/pip" install --quiet --no-compile --constraint tests/requirements.txt 'jax[cuda13]' keras
  touch "$PEERS/jax-cuda/installed"
}

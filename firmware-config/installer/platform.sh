# shellcheck shell=bash disable=SC2034,SC2154
# Detects the platform and selects its dependencies. Shared by install.sh and make-kit.sh.

exit_with_error() {
    echo "error: $*" >&2
    exit 1
}

# Sets $profile and $target, unless they are set already, and $python. Fails on an old system.
detect_platform() {
    local board_model l4t_release
    if [ -f "$root/etc/nv_tegra_release" ]; then
        l4t_release=$(sed -n '1s/^# R\([0-9]*\).*REVISION: \([0-9.]*\).*/\1.\2/p' "$root/etc/nv_tegra_release")
        dpkg --compare-versions "$l4t_release" ge 36.4 ||
            exit_with_error "Jetson Linux ${l4t_release:-(unknown release)} is older than JetPack 6.1 (36.4): flash a newer JetPack"
        board_model=$(tr -d '\0' <"$root/proc/device-tree/model") || true
        case $board_model in
        *"Orin Nano"*) : "${profile:=orin-nano}" ;;
        *"Orin NX"*) : "${profile:=orin-nx}" ;;
        *"AGX Orin"*) : "${profile:=agx-orin}" ;;
        esac
        [ -n "$profile" ] || exit_with_error "there is no profile for \"$board_model\": choose the closest with --profile"
    fi
    python=${PYTHON:-/usr/bin/python3}
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
        exit_with_error "Python 3.10 or newer is needed: use Debian 12, Ubuntu 22.04 or later"
    : "${profile:=x86}"
    [ -f "$project_dir/firmware-config/profiles/$profile.conf" ] ||
        exit_with_error "--profile must be orin-nano, orin-nx, agx-orin or x86, not $profile"

    if [ "$profile" != x86 ]; then
        : "${target:=jetson}"
    elif [ -d "$root/proc/driver/nvidia" ]; then
        : "${target:=x86-gpu}"
    fi
    : "${target:=x86-cpu}"
    case $profile:$target in
    x86:x86-cpu | x86:x86-gpu | *orin*:jetson) ;;
    *) exit_with_error "--target $target does not match the $profile profile: use jetson on a Jetson, otherwise x86-gpu or x86-cpu" ;;
    esac
}

# Sets the Debian $runtime_packages and $build_packages, and the Python $extras, for $target.
select_dependencies() {
    runtime_packages=(python3-venv ethtool iproute2 libcairo2 libcairo-gobject2 libgirepository-1.0-1
        gir1.2-aravis-0.8 aravis-tools-cli gir1.2-gst-plugins-base-1.0 gstreamer1.0-plugins-base
        gstreamer1.0-plugins-good gstreamer1.0-plugins-bad gstreamer1.0-libav)
    build_packages=(python3-dev gcc pkg-config libgirepository1.0-dev libcairo2-dev)
    extras=appliance
    PATH=$PATH:/usr/local/cuda/bin # pycuda locates the CUDA toolkit through nvcc.
    if [ "$target" = jetson ]; then
        runtime_packages+=(nvidia-cuda python3-libnvinfer nvidia-l4t-gstreamer)
        command -v nvcc >/dev/null || build_packages+=(nvidia-jetpack-dev)
        extras+=,tensorrt
    elif [ "$target" = x86-gpu ]; then
        if command -v nvcc >/dev/null; then extras+=,tensorrt; else extras+=,torch; fi
    fi
    [[ $extras != *tensorrt* ]] || build_packages+=(g++)
}

# Prints those of the given Debian packages that are not installed.
list_missing_packages() {
    local package
    for package; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || echo "$package"
    done
}

# The lock timeout makes apt-get wait for an unattended upgrade to finish.
apt_get=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -y --no-install-recommends -o DPkg::Lock::Timeout=300)

# A kit's wheels and Debian packages are compatible only with a machine that has the same ID.
get_platform_id() {
    # shellcheck source=/dev/null
    (. /etc/os-release && echo "$target on $ID $VERSION_ID, $(uname -m)")
}

# Sets $bundles to the bundle directories in $1, all of which must be for $target.
find_bundles() {
    local manifest
    bundles=()
    for manifest in "$1"/*/manifest.json; do
        grep -q "\"target\": *\"$target\"" "$manifest" ||
            exit_with_error "${manifest%/*} was not exported for $target: remove it, or run edge-export --target $target"
        bundles+=("${manifest%/*}")
    done
}

fail_missing_bundles() {
    exit_with_error "$1 contains no bundles: run edge-export --target $target on a workstation, and copy its bundles directory there"
}

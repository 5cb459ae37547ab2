#!/bin/sh
# Installs the dependencies of one profile: Debian packages, then Python or npm packages.
# Usage: scripts/setup.sh appliance|export|test|dev|eslint
# VENV sets the virtual environment's directory, and PYTHON sets its interpreter.
set -eu
cd "$(dirname "$0")/.."
profile=${1-}
venv=${VENV:-.venv}
python=${PYTHON:-python3}
torch_version=2.13.0
min_node_version=18.18

exit_with_error() {
    echo "error: $*" >&2
    exit 1
}

# Installs those of the given Debian packages that are missing.
install_system_packages() {
    missing_packages=
    for package; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing_packages="$missing_packages $package"
    done
    [ -n "$missing_packages" ] || return 0
    sudo=
    if [ "$(id -u)" != 0 ]; then
        command -v sudo >/dev/null ||
            exit_with_error "system packages are missing: as root, run apt-get install$missing_packages"
        sudo=sudo
    fi
    echo "Installing system packages${sudo:+ with sudo}:$missing_packages"
    # One unreachable repository fails the update, but another may provide the packages.
    $sudo apt-get update -qq || true
    # shellcheck disable=SC2086
    $sudo env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends $missing_packages >/dev/null
    # The tests start their own brokers, so disable the one that the package starts.
    case "$missing_packages " in
    *" mosquitto "*) $sudo systemctl disable --now mosquitto 2>/dev/null || true ;;
    esac
}

install_native_dependencies() {
    set -- python3-venv python3-dev gcc pkg-config libgirepository1.0-dev libcairo2-dev \
        gir1.2-gst-plugins-base-1.0 gstreamer1.0-plugins-base gstreamer1.0-plugins-good \
        gstreamer1.0-plugins-bad gstreamer1.0-libav gir1.2-aravis-0.8
    case $profile in test | dev)
        set -- "$@" ffmpeg gir1.2-gst-rtsp-server-1.0 git strace iproute2 shellcheck systemd \
            mosquitto openssl
        # Ubuntu's Chromium is a snap. There, the browser tests run only if it is already installed.
        if grep -q '^ID=debian' /etc/os-release; then set -- "$@" chromium; fi ;;
    esac
    install_system_packages "$@"
}

install_python_packages() {
    if [ ! -x "$venv/bin/pip" ]; then
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
            exit_with_error "Python 3.10 or newer is needed: use Debian 12, Ubuntu 22.04 or later, or set PYTHON"
        "$python" -m venv "$venv"
    fi

    stamp_file=$venv/.installed-$profile
    expected_stamp=$(cat pyproject.toml scripts/setup.sh | cksum)$PWD
    [ "$(cat "$stamp_file" 2>/dev/null)" != "$expected_stamp" ] || return 0

    echo "Installing Python packages into $venv"
    pip_install="$venv/bin/pip install --quiet --disable-pip-version-check"
    case $profile in export | dev)
        # PyPI's torch depends on gigabytes of CUDA libraries, which are useless without a GPU.
        if ! nvidia-smi -L >/dev/null 2>&1 && ! "$venv/bin/pip" show --quiet torch 2>/dev/null; then
            cpu_torch="torch==$torch_version+cpu"
            $pip_install --no-deps "$cpu_torch" 2>/dev/null ||
                $pip_install --no-deps --index-url https://download.pytorch.org/whl/cpu "$cpu_torch" ||
                echo "No CPU build of torch is available; installing the larger default build"
        fi ;;
    esac
    if [ "$profile" = appliance ]; then
        $pip_install --editable .
    else
        $pip_install --editable ".[$profile]"
    fi
    echo "$expected_stamp" >"$stamp_file"
}

install_eslint() {
    command -v node >/dev/null || install_system_packages nodejs
    node_version=$(node -p process.versions.node)
    dpkg --compare-versions "$node_version" ge "$min_node_version" ||
        exit_with_error "ESLint needs Node.js $min_node_version or newer, but node is $node_version:" \
            "use Debian 12 or Ubuntu 24.04, or put a newer Node.js from nodejs.org on PATH"
    command -v npm >/dev/null || install_system_packages npm

    stamp_file=node_modules/.installed
    expected_stamp=$(cat package.json package-lock.json | cksum)
    [ "$(cat "$stamp_file" 2>/dev/null)" != "$expected_stamp" ] || return 0
    echo "Installing ESLint into node_modules"
    npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
    echo "$expected_stamp" >"$stamp_file"
}

if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
    exit_with_error "this script supports only Debian and Ubuntu: run one of them in a container," \
        "a virtual machine or WSL, or see \"Other Linux systems\" in docs/manual/installation.md"
fi

case $profile in
appliance | export | test | dev)
    install_native_dependencies
    install_python_packages
    ;;
eslint) install_eslint ;;
*) exit_with_error "the profile must be appliance, export, test, dev or eslint, not \"$profile\"" ;;
esac

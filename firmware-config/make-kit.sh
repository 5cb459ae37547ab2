#!/bin/bash
# shellcheck source-path=SCRIPTDIR
set -euo pipefail
shopt -s nullglob
umask 022

usage() {
    cat <<'END'
Builds a kit that installs Edge Inspect offline. Run it on a machine with internet access that has
the same CPU architecture as the appliances, and the same release of JetPack, Ubuntu or Debian.

usage: firmware-config/make-kit.sh [OPTION]...

  --bundles DIR   Model bundles from edge-export (default: bundles, beside firmware-config)
  --target NAME   jetson, x86-gpu or x86-cpu (default: detected)
  --no-debs       Omit Debian packages, for appliances that can reach a package mirror
  --out FILE      Output archive (default: dist/edge-inspect-kit.tar)
END
}

project_dir=$(realpath "$(dirname "$0")/..")
. "$project_dir/firmware-config/installer/platform.sh"

root='' profile='' target='' include_debs=yes bundles_dir='' output_path=$project_dir/dist/edge-inspect-kit.tar
options=$(getopt -n make-kit.sh -o h -l bundles:,target:,no-debs,out:,help -- "$@") || exit 2
eval "set -- $options"
while [ "$1" != -- ]; do
    case $1 in
    --bundles) bundles_dir=$2 && shift ;;
    --target) target=$2 && shift ;;
    --out) output_path=$2 && shift ;;
    --no-debs) include_debs= ;;
    -h | --help) usage && exit ;;
    esac
    shift
done
[ $# = 1 ] || exit_with_error "\"$2\" is not an option: see make-kit.sh --help"
[ ! -d "$output_path" ] || exit_with_error "--out $output_path is a directory: give a file path"
command -v apt-get >/dev/null ||
    exit_with_error "kits are for Debian and Ubuntu: see docs/manual/installation.md"
# The kit is the same for every Jetson module, so any Jetson profile can be used.
[ ! -f /etc/nv_tegra_release ] || profile="orin-nx"
detect_platform
select_dependencies
find_bundles "${bundles_dir:-$project_dir/bundles}"
[ ${#bundles[@]} -gt 0 ] || [ "$target$bundles_dir" = x86-cpu ] ||
    fail_missing_bundles "${bundles_dir:-$project_dir/bundles}"

mkdir -p "$(dirname "$output_path")"
temp_dir=$(mktemp -d "$(realpath "$output_path").XXXXXX")
trap 'rm -rf "$temp_dir"' EXIT
kit_dir=$temp_dir/edge-inspect-kit
mkdir -p "$kit_dir/bundles"

required_packages=("${build_packages[@]}")
[ -n "${PYTHON-}" ] || required_packages+=(python3-venv)
[ -z "$include_debs" ] || required_packages+=(apt-utils)
mapfile -t missing_packages < <(list_missing_packages "${required_packages[@]}")
sudo=()
[ "$(id -u)" = 0 ] || sudo=(sudo)
if [ -n "$include_debs" ] || [ ${#missing_packages[@]} -gt 0 ]; then
    # One unreachable repository fails the update, but another may provide the packages.
    "${sudo[@]}" "${apt_get[@]}" update || true
    "${sudo[@]}" "${apt_get[@]}" install "${missing_packages[@]}"
fi

echo "Building wheels for $(get_platform_id)"
"$python" -m venv "$temp_dir/venv"
"$temp_dir/venv/bin/pip" wheel --quiet --disable-pip-version-check --wheel-dir "$kit_dir/wheels" \
    "${project_dir}[$extras]"

if [ -n "$include_debs" ]; then
    echo "Fetching Debian packages"
    mkdir -p "$kit_dir/debs/partial"
    # With an empty status file, apt downloads every dependency that a minimal system could lack.
    touch "$temp_dir/status"
    "${apt_get[@]}" install --download-only -o "Dir::State::Status=$temp_dir/status" \
        -o "Dir::Cache::Archives=$kit_dir/debs" -o Debug::NoLocking=1 -o APT::Sandbox::User=root \
        "${runtime_packages[@]}"
    (cd "$kit_dir/debs" && rm -rf partial lock && apt-ftparchive packages . >Packages)
fi

cp -r "$project_dir"/{firmware-config,systemd,docs,LICENSE} "$kit_dir"
[ ${#bundles[@]} = 0 ] || cp -rL "${bundles[@]}" "$kit_dir/bundles"
get_platform_id >"$kit_dir/kit.kind"
echo "$extras" >"$kit_dir/kit.extras"
(cd "$kit_dir" && find wheels ${include_debs:+debs} -type f -exec sha256sum {} + >kit.sha256)
tar -C "$temp_dir" --owner 0 --group 0 -cf "$temp_dir/kit.tar" edge-inspect-kit
mv "$temp_dir/kit.tar" "$output_path"
echo "Wrote $output_path. On the appliance: tar -xf ${output_path##*/} && sudo edge-inspect-kit/firmware-config/install.sh"

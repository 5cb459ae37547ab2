#!/bin/bash
# shellcheck source-path=SCRIPTDIR
set -euo pipefail
shopt -s nullglob
umask 022

usage() {
    cat <<'END'
Installs or upgrades Edge Inspect as a service, from a clone or an offline kit.

usage: sudo firmware-config/install.sh [OPTION]...

  --bundles DIR        Model bundles from edge-export (default: bundles, beside firmware-config)
  --config FILE        Install FILE as the site config; the previous config is backed up
  --camera-port PORT[=ADDRESS/BITS]
                       Dedicate a network port to GigE cameras; repeatable, or "none"
  --open-console       Let the plant network reach the console, with a token
  --profile NAME       orin-nano, orin-nx, agx-orin or x86 (default: detected)
  --target NAME        jetson, x86-gpu or x86-cpu (default: detected)
  --dry-run            Print what would change, and change nothing
  --root DIR           Stage the files under DIR, without changing the running system
  --uninstall          Remove everything except the config and the store

Camera ports, the profile and the target are saved for the next run.
END
}

project_dir=$(realpath "$(dirname "$0")/..")
. "$project_dir/firmware-config/installer/platform.sh"
. "$project_dir/firmware-config/installer/camera-ports.sh"

root='' dry_run='' open_console='' new_config_path='' profile='' target='' bundles_dir='' should_uninstall=''
camera_port_options=() board_settings=()
options=$(getopt -n install.sh -o h -l "bundles:,config:,camera-port:,open-console,profile:,target:" \
    -l dry-run,root:,uninstall,help -- "$@") || exit 2
eval "set -- $options"
while [ "$1" != -- ]; do
    case $1 in
    --open-console) open_console=yes ;;
    --dry-run) dry_run=yes ;;
    --uninstall) should_uninstall=yes ;;
    -h | --help) usage && exit ;;
    *)
        [ -n "$2" ] || exit_with_error "$1 needs a value"
        case $1 in
        --bundles) bundles_dir=$2 ;;
        --config) new_config_path=$2 ;;
        --camera-port) camera_port_options+=("$2") ;;
        --profile) profile=$2 && board_settings+=("PROFILE=$2") ;;
        --target) target=$2 && board_settings+=("TARGET=$2") ;;
        --root) root=$(realpath -m -- "$2") && root=${root%/} ;;
        esac
        shift
        ;;
    esac
    shift
done
[ $# = 1 ] || exit_with_error "\"$2\" is not an option: see install.sh --help"
[ -n "$root$dry_run" ] || [ "$(id -u)" = 0 ] ||
    exit_with_error "run this with sudo, or try --dry-run"
[ -n "$root$dry_run" ] || [ -d /run/systemd/system ] ||
    exit_with_error "systemd is not running here: use --root to stage the files, or install with pip"
[[ $root =~ ^[[:alnum:]/_+@.-]*$ ]] ||
    exit_with_error "--root $root may contain only letters, digits and / _ + @ . -"
command -v apt-get >/dev/null ||
    exit_with_error "the installer is for Debian and Ubuntu: see docs/manual/installation.md"
. "$project_dir/firmware-config/installer/install-steps.sh"

if [ -n "$should_uninstall" ]; then
    uninstall_service
    exit
fi

# Validate all options and inputs before changing anything.
PROFILE='' TARGET='' CAMERA_PORTS=''
load_board_config
: "${profile:=$PROFILE}" "${target:=$TARGET}"
detect_platform
# shellcheck source=profiles/x86.conf
. "$project_dir/firmware-config/profiles/$profile.conf"
load_board_config
[ ${#camera_port_options[@]} = 0 ] || parse_camera_ports "${camera_port_options[@]}"
select_dependencies
is_kit=
if [ -f "$project_dir/kit.sha256" ]; then
    is_kit=yes extras=$(cat "$project_dir/kit.extras")
    (cd "$project_dir" && sha256sum --quiet --check kit.sha256 &>/dev/null) ||
        exit_with_error "this kit is damaged or incomplete: copy and unpack it again"
    [ "$(cat "$project_dir/kit.kind")" = "$(get_platform_id)" ] ||
        exit_with_error "this kit is for $(cat "$project_dir/kit.kind"), not $(get_platform_id): build a kit on a machine of this type"
fi
[ -z "$new_config_path" ] || [ -f "$new_config_path" ] ||
    exit_with_error "--config $new_config_path is not a file"
find_bundles "${bundles_dir:-$project_dir/bundles}"
if [ ${#bundles[@]} = 0 ]; then
    # Bundles are optional for x86-cpu, whose bundle is in the package, and for an upgrade.
    if [ -n "$bundles_dir" ] || { [ "$target" != x86-cpu ] && [ ! -d "$lib_dir/models" ]; }; then
        fail_missing_bundles "${bundles_dir:-$project_dir/bundles}"
    fi
fi
: "${bundles_dir:=$project_dir/bundles}"
if [ -t 0 ] && [ ! -f "$config_path" ] && [ -z "$open_console$new_config_path$dry_run" ]; then
    read -rp "Let the plant network reach the console, with a token? [y/N] " answer
    [[ $answer != [yY]* ]] || open_console=yes
fi

temp_dir=$(mktemp -d) is_service_stopped=
clean_up() {
    rm -rf "$temp_dir"
    # Restart a stopped service even after an error, so that inspection resumes.
    [ -z "$is_service_stopped" ] || run_on_host systemctl start --no-block edge-inspect.service
}
trap clean_up EXIT

echo "Installing for $target with the $profile profile${dry_run:+ (a dry run: nothing will change)}"
install_packages
build_release
prepare_config
write_config
write_system_files
stage_bundles
activate_release

# The check runs before the service starts, so that it can open the cameras and measure throughput.
check_status=0
run_on_host /usr/local/bin/edge-inspect check --config /etc/edge-inspect/site.toml || check_status=$?
case $check_status in
0) ;;
3) # No camera is configured, so the service stays stopped.
    is_service_stopped=
    echo "Installed. Configure a camera in $config_path, then run: sudo systemctl start edge-inspect"
    ;;
*) exit_with_error "Edge Inspect is installed, but the check failed: fix the reported problems, then run sudo edge-inspect check" ;;
esac

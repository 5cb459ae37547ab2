# shellcheck shell=bash disable=SC2034,SC2154
# The installer's steps. Every change to the system goes through `run_command`, `run_on_host` or
# `write_file`, which implement --dry-run and --root.

lib_dir=$root/usr/local/lib/edge-inspect
config_path=$root/etc/edge-inspect/site.toml
board_config=$root/etc/edge-inspect/board.conf
unit_dir=$root/etc/systemd/system
has_changes=
[ ! -f "$lib_dir/unfinished" ] || has_changes=yes

# Prints a command, and runs it unless this is a dry run.
run_command() {
    echo "+ $*"
    [ -n "$dry_run" ] || "$@"
}

# Like run_command, for a command that acts on the running system. Skipped with --root.
run_on_host() {
    if [ -n "$root" ]; then echo "(not in a staging root) $*"; else run_command "$@"; fi
}

# Also creates a marker file, so that the next run completes an interrupted installation.
record_change() {
    has_changes=yes
    [ -n "$dry_run" ] || install -D /dev/null "$lib_dir/unfinished"
}

# Usage: write_file PATH MODE CONTENT. Replaces the file atomically if its content differs.
write_file() {
    local path=$1 mode=$2 content=$3
    [ -f "$path" ] && [ "$(cat "$path")" = "$content" ] && return
    record_change
    echo "+ write $path"
    [ -z "$dry_run" ] || return 0
    install -D -m "$mode" /dev/stdin "$path.new" <<<"$content"
    mv "$path.new" "$path"
}

# Validates board.conf, and sources it if it exists.
load_board_config() {
    [ -f "$board_config" ] || return 0
    local invalid_line
    local text_settings='(PROFILE|TARGET|CAMERA_PORTS|POWER_MODES|FAN_PROFILE)=("[-\w ./=]*"|[-\w]*)'
    local typed_settings='PIN_CLOCKS=(yes|no)|(SOCKET_BUFFER_BYTES|WATCHDOG_S)=\d+|JOURNAL_SIZE=\d+[MG]'
    if invalid_line=$(grep -anvxP -m 1 "#.*|($text_settings|$typed_settings)?( +#.*| *)" "$board_config"); then
        exit_with_error "$board_config, line ${invalid_line%%:*}: expected NAME=VALUE as in the profile, with no spaces around = and with Unix line endings"
    fi
    # shellcheck source=/dev/null
    . "$board_config"
}

install_packages() {
    local missing_packages options=() required_packages=("${runtime_packages[@]}")
    [ -n "$is_kit" ] || required_packages+=("${build_packages[@]}")
    mapfile -t missing_packages < <(list_missing_packages "${required_packages[@]}")
    [ ${#missing_packages[@]} -gt 0 ] || return 0
    if [ -n "$is_kit" ]; then
        # Make the kit apt's only source, so that apt installs only the packages that are missing.
        ln -s "$project_dir/debs" "$temp_dir/debs"
        mkdir -p "$temp_dir/lists/partial"
        echo "deb [trusted=yes] file:$temp_dir/debs ./" >"$temp_dir/kit.list"
        options=(-o "Dir::Etc::SourceList=$temp_dir/kit.list" -o Dir::Etc::SourceParts=-
            -o "Dir::State::Lists=$temp_dir/lists" -o APT::Sandbox::User=root)
    fi
    # One unreachable repository fails the update, but another may provide the packages.
    run_on_host "${apt_get[@]}" "${options[@]}" update || true
    run_on_host "${apt_get[@]}" "${options[@]}" install --no-remove "${missing_packages[@]}"
}

# Builds a virtual environment in $release_dir, beside the running release. The directory's name is a
# hash of the build's inputs, and the marker file `whole` shows that the build completed.
build_release() {
    local inputs=(pyproject.toml edge export) package=$project_dir pip_options=() venv_options=()
    if [ -n "$is_kit" ]; then
        inputs=(wheels) package=$(echo "$project_dir"/wheels/edge_inspect-*.whl)
        pip_options=(--no-index --find-links "$project_dir/wheels")
    fi
    release_dir=$lib_dir/release-$(
        cd "$project_dir" || exit
        { "$python" -V && echo "$extras" && find "${inputs[@]}" -type f ! -name '*.pyc' -print0 |
            LC_ALL=C sort -z | xargs -0 sha256sum; } | sha256sum | cut -c 1-12
    )
    [ ! -f "$release_dir/whole" ] || return 0
    # On a Jetson, TensorRT's bindings come only as a Debian package.
    [ "$target" != jetson ] || venv_options=(--system-site-packages)
    run_command "$python" -m venv --clear "${venv_options[@]}" "$release_dir"
    run_command "$release_dir/bin/pip" install --quiet --disable-pip-version-check --ignore-installed \
        "${pip_options[@]}" "${package}[$extras]"
    # Once a staged root is booted, its paths start at /.
    [ -z "$root" ] || run_command find "$release_dir/bin" -type f -exec sed -i "s|$root/|/|g" {} +
    run_command touch "$release_dir/whole"
}

# Validates the config and bundles before the service is stopped, so that an error here does not
# interrupt inspection.
prepare_config() {
    local source_config=${new_config_path:-$config_path}
    [ -f "$source_config" ] || source_config=$project_dir/firmware-config/installer/initial-site.toml
    cp "$source_config" "$temp_dir/site.toml"
    run_command "$release_dir/bin/python" -I "$project_dir/firmware-config/installer/prepare_config.py" "$source_config" \
        "$temp_dir/site.toml" ${open_console:+--open-console} -- "${bundles[@]}"
}

write_config() {
    local setting content="# Overrides of this appliance's profile. Run the installer again after editing."
    [ -d "${config_path%/*}" ] || run_command install -d -m 2750 "${config_path%/*}"
    if ! cmp -s "$temp_dir/site.toml" "$config_path"; then
        record_change
        run_command install -m 640 --backup=numbered "$temp_dir/site.toml" "$config_path"
    fi
    [ ! -f "$board_config" ] || content=$(cat "$board_config")
    for setting in "${board_settings[@]}"; do
        grep -qxF "$setting" <<<"$content" || content=$(sed "/^${setting%%=*}=/d" <<<"$content")$'\n'$setting
    done
    write_file "$board_config" 644 "$content"
}

list_system_files() { (cd "$project_dir/firmware-config/system" && find . -type f -printf '%P\n' | sort); }

write_system_files() {
    local file name content mode entry TARGET=$target UNMANAGED_PORTS=
    for entry in $CAMERA_PORTS; do UNMANAGED_PORTS+="interface-name:${entry%%=*};"; done
    for file in $(list_system_files); do
        content=$(cat "$project_dir/firmware-config/system/$file")
        for name in SOCKET_BUFFER_BYTES WATCHDOG_S JOURNAL_SIZE TARGET UNMANAGED_PORTS; do
            content=${content//@$name@/${!name}}
        done
        if [[ $content == '#!'* ]]; then mode=755; else mode=644; fi
        write_file "$root/$file" $mode "$content"
    done
    write_file "$lib_dir/profile.conf" 644 "$(cat "$project_dir/firmware-config/profiles/$profile.conf")"
    for name in edge-inspect.service edge-inspect-board.service; do
        write_file "$unit_dir/$name" 644 "$(cat "$project_dir/systemd/$name")"
    done
    [ "$target" != jetson ] ||
        write_file "$unit_dir/edge-inspect.service.d/jetson.conf" 644 "$(cat "$project_dir/systemd/jetson.conf")"
    run_command systemctl --quiet --root "$root/" enable edge-inspect.service edge-inspect-board.service
    run_on_host systemd-sysusers edge-inspect.conf
    run_on_host systemd-tmpfiles --create edge-inspect.conf
}

# Copies the new bundles, and the installed bundles that they do not replace, to models.new.
stage_bundles() {
    local bundle changed_bundles=()
    run_command rm -rf "$lib_dir/models.new"
    for bundle in "${bundles[@]}"; do
        diff -rq "$bundle" "$lib_dir/models/${bundle##*/}" &>/dev/null || changed_bundles+=("$bundle")
    done
    [ ${#changed_bundles[@]} -gt 0 ] || return 0
    record_change
    run_command mkdir -p "$lib_dir/models.new"
    for bundle in "$lib_dir"/models/*; do
        [ -d "$bundles_dir/${bundle##*/}" ] || run_command cp -a "$bundle" "$lib_dir/models.new"
    done
    run_command cp -rL --no-preserve=mode "${bundles[@]}" "$lib_dir/models.new"
}

# Stops the service and switches to the new release. Only this step interrupts inspection.
activate_release() {
    local old_release_dir release_link=$root/opt/edge-inspect
    [ "$release_link" -ef "$release_dir" ] || record_change
    if [ -z "$has_changes" ]; then
        echo "Nothing has changed."
        return
    fi
    run_on_host systemctl daemon-reexec # A reload would not start the hardware watchdog.
    run_on_host systemctl stop edge-inspect.service
    is_service_stopped=yes
    [ -L "$release_link" ] || run_command rm -rf "$release_link" # A manual installation with pip.
    run_command mkdir -p "${release_link%/*}"
    run_command ln -sfn "../usr/local/lib/edge-inspect/${release_dir##*/}" "$release_link"
    if [ -d "$lib_dir/models.new" ]; then
        run_command rm -rf "$lib_dir/models"
        run_command mv "$lib_dir/models.new" "$lib_dir/models"
    fi
    for old_release_dir in "$lib_dir"/release-*; do
        [ "$old_release_dir" = "$release_dir" ] || run_command rm -rf "$old_release_dir"
    done

    run_on_host sysctl --quiet --load /etc/sysctl.d/60-edge-inspect.conf
    run_on_host udevadm control --reload
    run_on_host udevadm trigger --action add --subsystem-match usb
    run_on_host systemctl restart systemd-journald.service
    if [ -d /run/NetworkManager ]; then run_on_host systemctl reload NetworkManager.service; fi
    run_on_host systemctl restart edge-inspect-board.service ||
        echo "warning: the board is not fully tuned: see journalctl -u edge-inspect-board" >&2
    run_command rm "$lib_dir/unfinished"
}

uninstall_service() {
    local file unit
    for unit in edge-inspect.service edge-inspect-board.service; do
        [ ! -f "$unit_dir/$unit" ] || run_on_host systemctl stop "$unit"
        run_command rm -f "$unit_dir/$unit" "$unit_dir/multi-user.target.wants/$unit"
    done
    for file in $(list_system_files); do run_command rm -f "$root/$file"; done
    run_command rm -rf "$root/opt/edge-inspect" "$lib_dir" "$root/var/cache/edge-inspect" \
        "$unit_dir/edge-inspect.service.d/jetson.conf"
    run_on_host systemctl daemon-reexec
    echo "The config in ${config_path%/*} and the store in $root/var/lib/edge-inspect are kept."
}

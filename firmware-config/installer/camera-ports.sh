# shellcheck shell=bash disable=SC2154
# Validates the --camera-port options.

# Sets $CAMERA_PORTS to space-separated PORT=ADDRESS/BITS entries, and adds it to $board_settings.
parse_camera_ports() {
    local entry port address
    CAMERA_PORTS=
    for entry; do
        [ "$entry" != none ] || continue
        # A camera that finds no DHCP server assigns itself a link-local address in this range.
        [[ $entry == *=* ]] || entry+="=169.254.0.1/16"
        port=${entry%%=*} address=${entry#*=}
        if ! [[ $port =~ ^[[:alnum:]_.-]{1,15}$ && $address =~ ^[0-9.]+/[0-9]+$ ]]; then
            exit_with_error "--camera-port $entry is not PORT or PORT=ADDRESS/BITS, such as eth1=192.168.10.1/24"
        fi
        [ -n "$root" ] || [ -e "/sys/class/net/$port" ] ||
            exit_with_error "there is no network port $port: ip -brief link lists them"
        if grep -qsP "^\Q$port\E\t00000000\t" "$root/proc/net/route"; then
            exit_with_error "$port carries the default route to the plant network: use a dedicated port for the cameras"
        fi
        CAMERA_PORTS+=${CAMERA_PORTS:+ }$port=$address
    done
    # shellcheck disable=SC2086
    "$python" -I - $CAMERA_PORTS <<'END' || exit_with_error "each camera port needs a valid address in a separate subnet, such as eth1=192.168.10.1/24"
import ipaddress, itertools, sys
try:
    networks = [ipaddress.ip_interface(entry.split("=")[1]).network for entry in sys.argv[1:]]
except ValueError:
    sys.exit(1)
sys.exit(any(first.overlaps(second) for first, second in itertools.combinations(networks, 2)))
END
    board_settings+=("CAMERA_PORTS=\"$CAMERA_PORTS\"")
}

"""Tests of installation from an offline kit into a staging root, and from a git URL."""

import shutil
import subprocess

import pytest

from edge.config import load_config
from tests.appliance.staging import (
    FIRMWARE_CONFIG_DIRECTORY,
    INSTALLER_ENVIRONMENT,
    run_installer,
    snapshot_files,
    write_file,
)
from tests.support.commands import REPOSITORY_ROOT, run_failing_command, run_successful_command
from tests.support.network_namespace import get_isolated_network_prefix
from tests.support.polling import wait_until
from tests.support.stored_records import read_stored_events

pytestmark = pytest.mark.timeout(900)

SITE_CONFIG = 'data_dir = "/var/lib/edge-inspect"\n# Original.\n[[cameras]]\nsource = "sim"\n'
CONFIG_PATH, STORE_PATH = "etc/edge-inspect/site.toml", "var/lib/edge-inspect/events.db"
LIB_DIRECTORY = "usr/local/lib/edge-inspect"


@pytest.fixture(name="kit", scope="module")
def build_kit(tmp_path_factory):
    directory = tmp_path_factory.mktemp("kit")
    options = "--no-debs", "--target", "x86-cpu", "--bundles", REPOSITORY_ROOT / "edge/models"
    run_successful_command(
        "make-kit.sh",
        *options,
        "--out",
        directory / "a.tar",
        bin_dir=FIRMWARE_CONFIG_DIRECTORY,
        env=INSTALLER_ENVIRONMENT,
    )
    subprocess.run(["tar", "-xf", "a.tar"], check=True, cwd=directory)
    return directory / "edge-inspect-kit"


def install_from_kit(kit, root, *options):
    return run_installer(
        root,
        *options,
        installer_directory=kit / "firmware-config",
        prefix=get_isolated_network_prefix(),
    )


@pytest.fixture(scope="module")
def installed_root(kit, tmp_path_factory):
    """A staging root with a manual installation, upgraded from the kit without a network."""
    root = tmp_path_factory.mktemp("root")
    write_file(root / "opt/edge-inspect/pyvenv.cfg", "manual installation")
    write_file(root / CONFIG_PATH, SITE_CONFIG)
    write_file(root / STORE_PATH, "events")
    result = install_from_kit(kit, root, "--camera-port", "eth1")
    assert result.returncode == 0, result.stderr
    return root


@pytest.fixture
def writable_root(installed_root, tmp_path):
    """A hard-linked copy that a test may change. The installer never modifies a file in place."""
    subprocess.run(["cp", "-al", installed_root, tmp_path / "root"], check=True)
    return tmp_path / "root"


def test_upgrade_keeps_data_and_config_and_enables_service(installed_root):
    assert (installed_root / CONFIG_PATH).read_text() == SITE_CONFIG
    assert (installed_root / STORE_PATH).read_text() == "events"
    assert (
        installed_root / "etc/systemd/system/multi-user.target.wants/edge-inspect.service"
    ).is_symlink()
    assert "= 134217728" in (installed_root / "etc/sysctl.d/60-edge-inspect.conf").read_text()
    assert (
        "name:eth1;" in (installed_root / "etc/NetworkManager/conf.d/edge-inspect.conf").read_text()
    )
    entry_point_script = (installed_root / "opt/edge-inspect/bin/edge-inspect").read_text()
    assert f"/{LIB_DIRECTORY}/release-" in entry_point_script
    assert str(installed_root) not in entry_point_script


def test_staged_install_inspects_with_installed_bundles(writable_root, start_daemon, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    launcher_options = {"bin_dir": writable_root / "usr/local/bin", "cwd": writable_root}
    (writable_root / LIB_DIRECTORY / "models/strip-net").rename(
        writable_root / LIB_DIRECTORY / "models/custom"
    )
    daemon = start_daemon("demo", "--model", "custom", **launcher_options)
    wait_until(lambda: read_stored_events(daemon.data_dir))
    assert daemon.http.get("/static/main.js").status_code == 200


def test_default_install_omits_torch_and_explains_export_extra(installed_root):
    run_options = {
        "bin_dir": installed_root / "opt/edge-inspect/bin",
        "cwd": installed_root,
        "env": INSTALLER_ENVIRONMENT,
    }
    assert (
        "torch" not in run_successful_command("python", "-m", "pip", "freeze", **run_options).stdout
    )
    error_line = run_failing_command(
        "python", run_options["bin_dir"] / "edge-export", "--target", "x86-cpu", **run_options
    )
    assert "pip install '.[export]'" in error_line


def test_second_install_changes_nothing(kit, installed_root):
    files_before = snapshot_files(installed_root)
    assert "Nothing has changed." in install_from_kit(kit, installed_root).stdout
    assert snapshot_files(installed_root) == files_before


def test_open_console_option_configures_initial_config(kit, writable_root):
    (writable_root / CONFIG_PATH).unlink()
    result = install_from_kit(kit, writable_root, "--open-console")
    console = load_config(writable_root / CONFIG_PATH).console
    assert str(console.listen) == "0.0.0.0:8470"
    assert console.token.get_secret_value() not in result.stdout
    assert (writable_root / CONFIG_PATH).stat().st_mode & 0o777 == 0o640
    assert "Nothing has changed." in install_from_kit(kit, writable_root, "--open-console").stdout


def test_config_option_replaces_and_backs_up_config(kit, writable_root, tmp_path):
    new_config = write_file(tmp_path / "new.toml", SITE_CONFIG.replace("Original", "New"))
    assert install_from_kit(kit, writable_root, "--config", new_config).returncode == 0
    assert (writable_root / CONFIG_PATH).read_text() == new_config.read_text()
    assert (writable_root / f"{CONFIG_PATH}.~1~").read_text() == SITE_CONFIG


def test_invalid_config_bundle_or_kit_changes_nothing(kit, installed_root, tmp_path):
    files_before = snapshot_files(installed_root)
    config = write_file(tmp_path / "bad.toml", "data_dri = 'a'")
    assert (
        "did you mean 'data_dir'"
        in install_from_kit(kit, installed_root, "--config", config).stderr
    )
    bundles = shutil.copytree(kit / "bundles", tmp_path / "bundles")
    (bundles / "strip-net/model.onnx").write_bytes(b"truncated")
    assert (
        "not a whole model bundle"
        in install_from_kit(kit, installed_root, "--bundles", bundles).stderr
    )
    subprocess.run(["cp", "-al", kit, tmp_path / "kit"], check=True)
    next((tmp_path / "kit/wheels").glob("numpy*")).unlink()
    assert "kit is damaged" in install_from_kit(tmp_path / "kit", installed_root).stderr
    assert (
        "kit is for x86-cpu" in install_from_kit(kit, installed_root, "--target", "x86-gpu").stderr
    )
    assert snapshot_files(installed_root) == files_before


def test_uninstall_keeps_only_config_and_store(writable_root):
    assert run_installer(writable_root, "--uninstall").returncode == 0
    remaining_files = {
        str(path.relative_to(writable_root)) for path in snapshot_files(writable_root)
    }
    assert remaining_files == {CONFIG_PATH, STORE_PATH, "etc/edge-inspect/board.conf"}


def test_git_url_installs_same_files_as_wheel(installed_root, tmp_path):
    git = "git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    git += "-c", "core.compression=0"
    subprocess.run([*git, "init", "-q", tmp_path / "clone"], check=True)
    git_in_clone = *git, "--git-dir", tmp_path / "clone/.git", "--work-tree", REPOSITORY_ROOT
    subprocess.run([*git_in_clone, "add", "."], check=True, cwd=REPOSITORY_ROOT)
    subprocess.run([*git_in_clone, "commit", "-qm", "Test"], check=True, cwd=REPOSITORY_ROOT)
    url = f"git+{(tmp_path / 'clone').as_uri()}"
    run_successful_command(
        "pip", "install", "--no-deps", "--target", tmp_path / "site", url, env=INSTALLER_ENVIRONMENT
    )
    [wheel_site_packages] = installed_root.glob("opt/edge-inspect/lib/*/site-packages")
    for package in ("edge", "export"):
        package_directories = tmp_path / "site" / package, wheel_site_packages / package
        assert (
            subprocess.run(["diff", "-rq", "-x", "__pycache__", *package_directories]).returncode
            == 0
        )

"""Queries the package index for JetPack 6: Python 3.10 on aarch64, with glibc 2.35."""

import tomli
from packaging.requirements import Requirement

from tests.support.commands import REPOSITORY_ROOT, run_successful_command

JETSON_MARKERS = {
    "python_version": "3.10",
    "python_full_version": "3.10.12",
    "platform_machine": "aarch64",
}
BUILT_FROM_SOURCE = {"PyGObject", "pycuda"}
PLATFORMS = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, 36))]


def test_appliance_dependencies_have_jetson_wheel_or_source_release(tmp_path):
    project = tomli.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    declared_requirements = map(
        Requirement, project["dependencies"] + extras["appliance"] + extras["tensorrt"]
    )
    requirements = [
        requirement
        for requirement in declared_requirements
        if not requirement.marker or requirement.marker.evaluate(JETSON_MARKERS)
    ]
    target_options = [
        "--python-version=3.10",
        *(f"--platform={name}_aarch64" for name in PLATFORMS),
    ]

    wheels = [
        f"{requirement.name}{requirement.specifier}"
        for requirement in requirements
        if requirement.name not in BUILT_FROM_SOURCE
    ]
    dry_run_arguments = "install", "--dry-run", "--ignore-installed", "--target", tmp_path
    run_successful_command(
        "pip", *dry_run_arguments, *target_options, "--only-binary=:all:", *wheels
    )

    for requirement in (
        requirement for requirement in requirements if requirement.name in BUILT_FROM_SOURCE
    ):
        output = run_successful_command(
            "pip", "index", "versions", requirement.name, *target_options, "--no-binary=:all:"
        ).stdout
        versions = output.partition("Available versions: ")[2].splitlines()[0].split(", ")
        assert list(requirement.specifier.filter(versions)), requirement.name

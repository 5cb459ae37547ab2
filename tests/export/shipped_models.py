"""Access to the float weights that ship with the project."""

from export.models.serialization import SHIPPED_WEIGHTS_DIRECTORY, load_trained_model


def load_shipped_model(name):
    return load_trained_model(SHIPPED_WEIGHTS_DIRECTORY / name)

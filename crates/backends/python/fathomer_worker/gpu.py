"""What a record says of NVIDIA's libraries, for frameworks that do not say it themselves."""

from importlib.metadata import distributions

PACKAGES = {"nvidia-cuda-runtime": "cuda", "nvidia-cudnn": "cudnn"}


def library_versions() -> dict[str, str]:
    """Of those that were installed with the framework."""
    return {
        library: package.version
        for package in distributions()
        for start, library in PACKAGES.items()
        if package.name.replace("_", "-").startswith(start) and "frontend" not in package.name
    }

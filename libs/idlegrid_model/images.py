"""The container images that jobs name: a reference for an engine to pull, or a path."""

import unicodedata

from idlegrid_model.errors import InvalidError
from idlegrid_model.paths import clean_path

_LONGEST = 1000


def needs_apptainer(image: str) -> bool:
    """Only it runs a SIF file, here or in a registry, or a folder."""
    return image.endswith(".sif") or image.startswith(("/", "./", "oras://"))


def is_in_job_folder(image: str) -> bool:
    return needs_apptainer(image) and not image.startswith("/") and "://" not in image


def check_image_text(image: str) -> str:
    """An engine would take a leading dash for one of its own options."""
    if not image.strip() or image.startswith("-") or any(unicodedata.category(each) == "Cc" for each in image):
        raise InvalidError(
            f"{image[:60]!r} cannot be an image: give a name such as debian:12, or a .sif file,"
            " with no leading - and no control characters"
        )
    if len(image) > _LONGEST:
        raise InvalidError(f"an image's name may have at most {_LONGEST:,} characters")
    return image


def check_image(image: str) -> None:
    if is_in_job_folder(check_image_text(image)):
        clean_path(image)
